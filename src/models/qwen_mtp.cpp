#include "models/qwen_mtp.h"

#include "checkpoint/sources.h"

namespace keel::models {
namespace {

using namespace layers;

constexpr const char* kLayer = "mtp.layers.0.";

// fc takes the two inputs side by side. As a sum of its halves, each can have its norm fused.
Linear::Spec half_of_fc(Loader& load, const LlamaBlocks& blocks, int half, const char* norm) {
  const int hidden = blocks.hidden;
  return {
      .norm = blocks.norm(load, norm),
      .inputs = 2 * hidden,
      .parts = {{"mtp.fc", hidden}},
      .epilogue = half == 0 ? ops::Epilogue::none : ops::Epilogue::add,
      .stays_float =
          hidden % block_columns(load.precision().quantization.value_or(WeightFormat::int4)) != 0,
      .arrange_inputs =
          [=](const WeightSource& source) { return slice_columns(source, half * hidden, hidden); },
      .float_output = true};
}

Attention::Spec attention_of(Loader& load, const LlamaBlocks& blocks) {
  Attention::Spec spec = blocks.attention(load, kLayer);
  spec.first_key = 1;
  spec.stores_alone = true;
  return spec;
}

}  // namespace

QwenMtp::QwenMtp(Loader& load, const LlamaBlocks& blocks, const Vocabulary& vocabulary,
                 const Rope& rope)
    : vocabulary_(vocabulary),
      rope_(rope),
      shift_(load.select<ops::Shift>({blocks.hidden, load.features().max_drafts})),
      slot_(load.declare({StateKind::slot, shift_.spec().slot_bytes()})),
      from_embedding_(load, half_of_fc(load, blocks, 0, "mtp.pre_fc_norm_embedding")),
      from_hidden_(load, half_of_fc(load, blocks, 1, "mtp.pre_fc_norm_hidden")),
      attention_(load, attention_of(load, blocks)),
      feed_forward_(blocks.feed_forward(load, kLayer)),
      final_norm_(blocks.norm(load, "mtp.norm")),
      current_(load.rows("mtp current", blocks.hidden, DType::f32)),
      previous_(load.rows("mtp previous", blocks.hidden, DType::f32)),
      stream_(load.rows("mtp stream", blocks.hidden, DType::f32)) {}

void QwenMtp::see_input(const Step& step, Matrix residual) const {
  from_embedding_(step, residual, stream_);
}

void QwenMtp::see_output(const Step& step, Matrix residual, Matrix angles) const {
  vocabulary_.last_hidden(vocabulary_.final_norm(), residual.top(step.batch.rows), current_);
  shift_into(step, previous_);
  from_hidden_(step, previous_, stream_);
  attention_.store(step, stream_, angles);
}

// The slot takes in whatever current_ holds, at a position that forward() has yet to keep.
void QwenMtp::recall(const Step& step, Matrix hidden) const { shift_into(step, hidden); }

void QwenMtp::guess(const Step& step, Matrix hidden, Matrix logits) const {
  const Matrix embeddings = current_.top(step.batch.rows);
  const Matrix stream = stream_.top(step.batch.rows);
  vocabulary_.embed(step.batch.tokens, embeddings);
  from_embedding_(step, embeddings, stream);
  from_hidden_(step, hidden, stream);
  attention_(step, stream, rope_(step));
  feed_forward_(step, stream);
  vocabulary_.last_hidden(final_norm_, stream, hidden);
  vocabulary_.logits(final_norm_, stream, logits);
}

void QwenMtp::shift_into(const Step& step, Matrix previous) const {
  const int rows = step.batch.rows;
  shift_({step.batch,
          current_.top(rows),
          previous.top(rows),
          {step.state(slot_).base, step.state(slot_).stride}});
}

}  // namespace keel::models
