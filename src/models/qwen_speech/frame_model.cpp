#include "models/qwen_speech/frame_model.h"

#include <fmt/core.h>

#include "base/rounding.h"

namespace keel::models::qwen_speech {
namespace {

layers::CausalStack stack_of(layers::Loader& load, const std::string& name,
                             const LlamaBlocks& blocks, const std::string& root) {
  return {load, name, blocks.rope, blocks.depth, [&](int index) {
            const std::string layer = fmt::format("{}layers.{}.", root, index);
            return layers::CausalStack::Layer{{load, blocks.attention(load, layer)},
                                              blocks.feed_forward(load, layer)};
          }};
}

layers::Linear::Spec head_of(const LlamaBlocks& blocks, const layers::Norm& norm,
                             const std::string& name) {
  return {.norm = norm,
          .inputs = blocks.hidden,
          .parts = {{name, blocks.tokens}},
          .stays_float = true,
          .float_output = true};
}

std::optional<layers::Linear> narrowing_of(layers::Loader& load, const TalkerShape& shape) {
  if (shape.talker.hidden == shape.predictor.hidden) return std::nullopt;
  return layers::Linear(
      load, {.inputs = shape.talker.hidden,
             .parts = {{"talker.code_predictor.small_to_mtp_projection", shape.predictor.hidden}},
             .bias = true,
             .float_output = true});
}

Matrix rows_for(layers::Loader& load, const std::string& name, int rows, int columns) {
  const int stride = round_up(columns, 16);
  return {load.array<float>(name, rows, stride), DType::f32, rows, columns, stride};
}

// One of each stream's `each` rows.
Matrix every(int each, int which, Matrix matrix, int streams) {
  matrix = matrix.slice_rows(which, streams);
  matrix.stride *= each;
  return matrix;
}

}  // namespace

FrameModel::FrameModel(layers::Loader& load, const TalkerShape& shape, const CodeTables& tables,
                       int streams)
    : tables_(tables),
      talker_(stack_of(load, "talker", shape.talker, "talker.model.")),
      last_norm_(shape.talker.norm(load, "talker.model.norm")),
      normalize_(load.select<ops::Norm>({last_norm_.spec(), shape.talker.hidden})),
      head_(load, head_of(shape.talker, last_norm_, "talker.codec_head")),
      sample_first_(load.select<ops::Sample>({shape.talker.tokens, streams})),
      narrow_(narrowing_of(load, shape)),
      predictor_(stack_of(load, "predictor", shape.predictor, "talker.code_predictor.model.")),
      sample_others_(load.select<ops::Sample>({shape.predictor.tokens, streams})),
      first_logits_(rows_for(load, "talker logits", streams, shape.talker.tokens)),
      other_logits_(rows_for(load, "predictor logits", streams, shape.predictor.tokens)),
      inputs_(rows_for(load, "predictor inputs", 2 * streams, shape.talker.hidden)),
      predicted_(narrow_ ? rows_for(load, "predictor rows", 2 * streams, shape.predictor.hidden)
                         : inputs_) {
  plan_guesses(load, shape, streams);
}

// The predictor starts anew for each frame, so its pages go by the row, and its batches are fixed.
void FrameModel::plan_guesses(layers::Loader& load, const TalkerShape& shape, int streams) {
  const int own_pages = ceil_div(shape.groups, ops::kPageTokens);
  predictor_.reserve_pages(load, streams * own_pages);
  const layers::Norm norm = shape.predictor.norm(load, "talker.code_predictor.model.norm");
  for (int group = 1; group < shape.groups; ++group) {
    layers::BatchPort port(load, {fmt::format("guess {}", group), ops::Lane::decode, 2 * streams,
                                  streams * own_pages});
    for (int stream = 0; stream < streams; ++stream) {
      std::vector<PageId> pages(own_pages);
      for (int i = 0; i < own_pages; ++i) pages[i] = static_cast<PageId>(stream * own_pages + i);
      group == 1 ? port.add(0, 2, pages) : port.add(group, 1, pages);
    }
    const std::string head = fmt::format("talker.code_predictor.lm_head.{}", group - 1);
    guesses_.push_back({{load, head_of(shape.predictor, norm, head)}, port.send()});
    load.device().synchronize();
  }
}

void FrameModel::draw(const ops::Batch& batch, Matrix residual, const Draws& draws) const {
  talker_(batch, residual);
  head_({batch}, residual, first_logits_);
  sample_first_({first_logits_.top(batch.rows), draws.rows, draws.adjustments, draws.codes});
  predict(residual.top(batch.rows), draws);
}

// It reads the talker's last state and then each code in turn.
void FrameModel::predict(Matrix residual, const Draws& draws) const {
  const int streams = residual.rows;
  normalize_({last_norm_.weights(), residual, every(2, 0, inputs_, streams)});
  for (int known = 1; known <= std::ssize(guesses_); ++known) {
    const Guess& guess = guesses_[known - 1];
    const int each = known == 1 ? 2 : 1;
    ops::Batch batch = guess.batch;
    batch.rows = batch.decode_rows = each * streams;
    batch.segment_count = batch.decode_segments = streams;
    tables_.look_up(known - 1, draws.codes + (known - 1) * streams,
                    every(each, each - 1, inputs_, streams));
    if (narrow_) (*narrow_)({batch}, inputs_, predicted_);
    predictor_(batch, predicted_);
    guess.head({{.rows = streams, .decode_rows = streams}},
               every(each, each - 1, predicted_, streams), other_logits_);
    sample_others_({other_logits_.top(streams), draws.rows + known * streams, draws.adjustments,
                    draws.codes + known * streams});
  }
}

}  // namespace keel::models::qwen_speech
