#include "models/flash_next/mtp.h"

namespace keel::models {
namespace {

using namespace layers;
using Pending = HyperConnection::Pending;

const std::string kLayer = "mtp.layers.0.";

Norm norm_of(Loader& load, const FlashNextShape& shape, const char* name, int width) {
  return {load, name, shape.blocks.rms, width, TensorRole::gain_less_one};
}

IndexedAttention::Spec attention_of(Loader& load, const FlashNextShape& shape) {
  IndexedAttention::Spec spec = shape.attention(load, kLayer);
  spec.attention.first_key = 1;
  return spec;
}

}  // namespace

FlashNextMtp::FlashNextMtp(Loader& load, const FlashNextShape& shape, const Vocabulary& vocabulary,
                           const Rope& rope)
    : vocabulary_(vocabulary),
      rope_(rope),
      device_(load.device()),
      shape_(shape.streams),
      shift_(load.select<ops::Shift>({shape_.columns(), load.features().max_drafts})),
      slot_(load.declare({StateKind::slot, shift_.spec().slot_bytes()})),
      from_embedding_(load,
                      {.norm = norm_of(load, shape, "mtp.pre_fc_norm_embedding", shape_.hidden),
                       .inputs = shape_.hidden,
                       .parts = {{"mtp.fc_embedding", shape_.hidden}},
                       .float_output = true}),
      hidden_norm_(norm_of(load, shape, "mtp.pre_fc_norm_hidden", shape_.columns())),
      normalize_(load.select<ops::Norm>({hidden_norm_.spec(), shape_.columns()})),
      from_hidden_(load, {.inputs = shape_.hidden,
                          .parts = {{"mtp.fc_hidden", shape_.hidden}},
                          .epilogue = ops::Epilogue::add}),
      to_attention_(load, shape.connection(kLayer + "attn_hyper_connection")),
      attention_(load, attention_of(load, shape)),
      to_experts_(load, shape.connection(kLayer + "mlp_hyper_connection")),
      experts_(load, shape.experts(kLayer)),
      to_head_(load, shape.connection("mtp.hyper_connection_mixer", false)),
      previous_(load.rows("mtp previous", shape_.columns(), DType::f32)),
      normed_(load.rows("normed streams", shape_.columns(), load.activation_dtype())),
      streams_(load.rows("mtp streams", shape_.columns(), DType::f32)) {}

void FlashNextMtp::see_input(const Step& step, Matrix residual) const {
  from_embedding_(step, residual.slice_columns(0, shape_.hidden), streams_);
}

void FlashNextMtp::see_output(const Step& step, Matrix residual, Matrix angles) const {
  shift(step, residual, previous_);
  add_hidden(step, previous_);
  attention_.store(step, to_attention_.read(step, streams_, Pending::none), angles);
}

// The slot takes in whatever previous_ holds, at a position that forward() has yet to keep.
void FlashNextMtp::recall(const Step& step, Matrix hidden) const { shift(step, previous_, hidden); }

void FlashNextMtp::guess(const Step& step, Matrix hidden, Matrix logits) const {
  const Matrix embeddings = previous_.top(step.batch.rows).slice_columns(0, shape_.hidden);
  vocabulary_.embed(step.batch.tokens, embeddings);
  see_input(step, embeddings);
  add_hidden(step, hidden);
  Pending pending = Pending::none;
  to_attention_.around(step, streams_, pending, [&](Matrix input, Matrix output) {
    attention_(step, input, output, rope_(step));
  });
  to_experts_.around(step, streams_, pending,
                     [&](Matrix input, Matrix output) { experts_(step, input, output); });
  vocabulary_.logits({}, to_head_.read(step, streams_, pending), logits);
  device_.copy(hidden.data, streams_.data, sizeof(float) * step.batch.rows * shape_.columns());
}

void FlashNextMtp::shift(const Step& step, Matrix current, Matrix previous) const {
  const int rows = step.batch.rows;
  shift_({step.batch,
          current.top(rows),
          previous.top(rows),
          {step.state(slot_).base, step.state(slot_).stride}});
}

void FlashNextMtp::add_hidden(const Step& step, Matrix hidden) const {
  Pending pending = Pending::spread;
  to_attention_.settle(step, streams_, pending);
  normalize_({hidden_norm_.weights(), hidden.top(step.batch.rows), normed_.top(step.batch.rows)});
  for (int first = 0; first < shape_.columns(); first += shape_.hidden) {
    from_hidden_(step, normed_.slice_columns(first, shape_.hidden),
                 streams_.slice_columns(first, shape_.hidden));
  }
}

}  // namespace keel::models
