#include "models/qwen_speech/talker.h"

#include <algorithm>

#include "layers/flat_batch.h"

namespace keel::models::qwen_speech {

struct Talker::Penalized final : Progress {
  static Penalized& of(const Work& work) { return static_cast<Penalized&>(progress_of(work)); }

  std::vector<ops::Adjustment> penalties;
};

Talker::Talker(layers::Loader& load, TalkerShape shape, const CodeTables& tables,
               const SpeechLimits& limits)
    : TokenLoop(load, shape.talker, tables,
                {.root = "talker.model.", .streams = count_streams(load, limits), .usual_chunk = 8},
                limits),
      shape_(std::move(shape)),
      model_(load, shape_, tables, max_rows()),
      sent_draws_(load.array<ops::SampleRow>("talker draws", max_rows(), shape_.groups)),
      sent_penalties_(
          load.array<ops::Adjustment>("talker penalties", max_rows(), shape_.sound_codes())),
      codes_(load.array<Token>("talker codes", max_rows(), shape_.groups)) {
  reserve_cache(load, limits, shape_.usual_cache_bytes);
}

auto Talker::begin() const -> std::unique_ptr<Progress> { return std::make_unique<Penalized>(); }

void Talker::prepare(std::span<Work* const> stepping, int size) {
  draws_.assign(size * shape_.groups, {});
  penalties_.clear();
  for (std::size_t row = 0; row < stepping.size(); ++row) {
    const Penalized& part = Penalized::of(*stepping[row]);
    for (int group = 0; group < shape_.groups; ++group) {
      ops::SampleRow& draw = draws_[group * size + row];
      draw = group == 0 ? shape_.first_draw : shape_.other_draws;
      draw.noise_key = noise_key_of(*stepping[row], group);
    }
    ops::SampleRow& first = draws_[row];
    first.first_adjustment = static_cast<int>(penalties_.size());
    first.adjustment_count = static_cast<int>(part.penalties.size());
    first.allowed.low = {0, shape_.sound_codes()};
    if (part.steps >= shape_.least_frames) first.allowed.high = {shape_.end, shape_.end + 1};
    penalties_.insert(penalties_.end(), part.penalties.begin(), part.penalties.end());
  }
  layers::upload(device(), sent_draws_, draws_);
  if (!penalties_.empty()) layers::upload(device(), sent_penalties_, penalties_);
}

void Talker::draw(Matrix states) const {
  model_.draw(states, {sent_draws_, sent_penalties_, codes_});
}

void Talker::take(std::span<Work* const> stepping, int size) {
  const std::vector<Token> codes = fetch(codes_, size * shape_.groups);
  for (std::size_t row = 0; row < stepping.size(); ++row) {
    Penalized& part = Penalized::of(*stepping[row]);
    std::vector<Token>& frame = part.input;
    frame.resize(shape_.groups);
    for (int group = 0; group < shape_.groups; ++group) frame[group] = codes[group * size + row];
    if (!check_drawn(*stepping[row], frame)) continue;
    if (frame[0] == shape_.end) {
      frame.clear();
    } else if (std::ranges::count(part.penalties, frame[0], &ops::Adjustment::token) == 0) {
      part.penalties.push_back({frame[0], shape_.repetition_penalty, 0});
    }
    conclude(*stepping[row], frame, frame.empty());
  }
}

}  // namespace keel::models::qwen_speech
