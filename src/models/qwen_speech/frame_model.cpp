#include "models/qwen_speech/frame_model.h"

#include <fmt/core.h>

#include "base/rounding.h"

namespace keel::models::qwen_speech {
namespace {

using speaking::rows_for;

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
      last_norm_(shape.talker.norm(load, "talker.model.norm")),
      normalize_(load.select<ops::Norm>({last_norm_.spec(), shape.talker.hidden})),
      head_(load, head_of(shape.talker, last_norm_, "talker.codec_head")),
      sample_first_(load.select<ops::Sample>({shape.talker.tokens, streams})),
      narrow_(narrowing_of(load, shape)),
      predictor_(
          speaking::stack_of(load, "predictor", shape.predictor, "talker.code_predictor.model.")),
      steps_(load, predictor_, streams, shape.groups - 1, 2),
      sample_others_(load.select<ops::Sample>({shape.predictor.tokens, streams})),
      first_logits_(rows_for(load, "talker logits", streams, shape.talker.tokens)),
      other_logits_(rows_for(load, "predictor logits", streams, shape.predictor.tokens)),
      inputs_(rows_for(load, "predictor inputs", 2 * streams, shape.talker.hidden)),
      predicted_(narrow_ ? rows_for(load, "predictor rows", 2 * streams, shape.predictor.hidden)
                         : inputs_) {
  const layers::Norm norm = shape.predictor.norm(load, "talker.code_predictor.model.norm");
  for (int step = 0; step < shape.groups - 1; ++step) {
    heads_.emplace_back(load, head_of(shape.predictor, norm,
                                      fmt::format("talker.code_predictor.lm_head.{}", step)));
  }
}

void FrameModel::draw(Matrix states, const Draws& draws) const {
  head_({{.rows = states.rows, .decode_rows = states.rows}}, states, first_logits_);
  sample_first_({first_logits_.top(states.rows), draws.rows, draws.adjustments, draws.codes});
  predict(states, draws);
}

// It reads the talker's last state and then each code in turn.
void FrameModel::predict(Matrix residual, const Draws& draws) const {
  const int streams = residual.rows;
  normalize_({last_norm_.weights(), residual, every(2, 0, inputs_, streams)});
  for (int known = 1; known <= std::ssize(heads_); ++known) {
    const int each = known == 1 ? 2 : 1;
    const ops::Batch batch = steps_(known - 1, streams);
    tables_.look_up(known - 1, draws.codes + (known - 1) * streams,
                    every(each, each - 1, inputs_, streams));
    if (narrow_) (*narrow_)({batch}, inputs_, predicted_);
    predictor_(batch, predicted_);
    heads_[known - 1]({{.rows = streams, .decode_rows = streams}},
                      every(each, each - 1, predicted_, streams), other_logits_);
    sample_others_({other_logits_.top(streams), draws.rows + known * streams, draws.adjustments,
                    draws.codes + known * streams});
  }
}

}  // namespace keel::models::qwen_speech
