#include "models/speaking/parts.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/rounding.h"

namespace keel::models::speaking {

int count_streams(const layers::Loader& load, const SpeechLimits& limits, int usual,
                  int rows_each) {
  constexpr int kFewestRows = 64;
  require(load.max_rows() >= kFewestRows, "--max-num-batched-tokens must be at least {} to speak",
          kFewestRows);
  return std::min(limits.streams.value_or(usual), load.max_rows() / rows_each);
}

Config drawing_of(const Checkpoint& checkpoint) {
  return {checkpoint.generation_config(), checkpoint.path() + "/generation_config.json"};
}

ops::SampleRow read_draw(const Config& config, const std::string& prefix,
                         std::string_view switch_key, ops::SampleRow usual) {
  if (!config.flag(switch_key, true)) return {};
  return {
      .temperature = static_cast<float>(config.positive(prefix + "temperature", usual.temperature)),
      .top_p = static_cast<float>(config.positive(prefix + "top_p", usual.top_p)),
      .top_k = config.index(prefix + "top_k", usual.top_k)};
}

Token read_below(const Config& config, std::string_view key, int vocabulary,
                 std::optional<Token> usual) {
  const Token token = config.index(key, usual);
  if (token >= vocabulary) config.reject(key, fmt::format("but the vocabulary has {}", vocabulary));
  return token;
}

layers::CausalStack stack_of(layers::Loader& load, const std::string& name,
                             const LlamaBlocks& blocks, const std::string& root) {
  return {load, name, blocks.rope, blocks.depth, [&](int index) {
            const std::string layer = fmt::format("{}layers.{}.", root, index);
            return layers::CausalStack::Layer{{load, blocks.attention(load, layer)},
                                              blocks.feed_forward(load, layer)};
          }};
}

Matrix rows_for(layers::Loader& load, const std::string& name, int rows, int columns) {
  const int stride = round_up(columns, 16);
  return {load.array<float>(name, rows, stride), DType::f32, rows, columns, stride};
}

InnerSteps::InnerSteps(layers::Loader& load, layers::CausalStack& stack, int streams, int steps,
                       int first_rows)
    : first_rows_(first_rows) {
  const int own_pages = ceil_div(first_rows + steps - 1, ops::kPageTokens);
  stack.reserve_pages(load, streams * own_pages);
  for (int step = 0; step < steps; ++step) {
    layers::BatchPort port(load, {fmt::format("inner step {}", step), ops::Lane::decode,
                                  first_rows * streams, streams * own_pages});
    for (int stream = 0; stream < streams; ++stream) {
      std::vector<PageId> pages(own_pages);
      for (int i = 0; i < own_pages; ++i) pages[i] = static_cast<PageId>(stream * own_pages + i);
      step == 0 ? port.add(0, first_rows, pages) : port.add(first_rows + step - 1, 1, pages);
    }
    batches_.push_back(port.send());
    load.device().synchronize();
  }
}

ops::Batch InnerSteps::operator()(int step, int streams) const {
  ops::Batch batch = batches_[step];
  batch.rows = batch.decode_rows = (step == 0 ? first_rows_ : 1) * streams;
  batch.segment_count = batch.decode_segments = streams;
  return batch;
}

bool SlotHold::open() {
  if (slot_ >= 0 || free_slots_.empty()) return slot_ >= 0;
  slot_ = free_slots_.back();
  free_slots_.pop_back();
  position = 0;
  return true;
}

void SlotHold::close() {
  if (slot_ >= 0) free_slots_.push_back(std::exchange(slot_, -1));
}

std::vector<Token> by_group(std::span<Stage::Work* const> chunks, int groups) {
  std::vector<Token> codes;
  for (int group = 0; group < groups; ++group) {
    for (const Stage::Work* work : chunks) {
      for (int row = 0; row < work->input.rows; ++row)
        codes.push_back(work->input.codes[row * groups + group]);
    }
  }
  return codes;
}

std::vector<int> all_slots(int count) {
  std::vector<int> slots(count);
  std::iota(slots.rbegin(), slots.rend(), 0);
  return slots;
}

}  // namespace keel::models::speaking
