#include "layers/hyper_connection.h"

#include <utility>

namespace keel::layers {
namespace {

// An error here would reach every stream, so these are never quantized.
Linear::Spec projection_of(const HyperConnection::Spec& spec, int logits) {
  Linear::Spec projection{
      .inputs = spec.streams.columns(), .stays_float = true, .float_output = true};
  if (spec.rank == 0) {
    projection.parts = {{spec.prefix + "fn", logits}};
    projection.weight_suffix = "";
    return projection;
  }
  projection.parts = {{spec.prefix + "input_mix_weight_down", spec.rank}};
  if (spec.writes)
    projection.parts.push_back({spec.prefix + "block_inject_weight", spec.streams.count});
  return projection;
}

}  // namespace

HyperConnection::HyperConnection(Loader& load, const Spec& spec)
    : write_(load.select<ops::StreamWrite>({spec.streams, spec.norm_epsilon, spec.rank > 0})),
      weigh_(load.select<ops::StreamGates>(
          {spec.streams.count, spec.writes, spec.rank, spec.rounds, spec.epsilon})),
      read_(load.select<ops::StreamRead>({spec.streams, spec.rank > 0})),
      project_(load, projection_of(spec, weigh_.spec().logits())),
      logits_(load.aligned_rows("stream logits", project_.outputs())),
      weights_(load.array<ops::StreamWeights>("stream weights", load.max_rows())),
      normed_(load.rows("normed streams", spec.streams.columns(), load.activation_dtype())),
      input_(load.rows("block input", spec.streams.hidden,
                       spec.rank > 0 && spec.writes ? load.activation_dtype() : DType::f32)),
      output_(load.rows("block output", spec.streams.hidden, DType::f32)) {
  const int columns = spec.streams.columns();
  if (spec.rank == 0) {
    scales_ = load.vector({{{spec.prefix + "scale", spec.writes ? 3 : 1, 1, TensorRole::gain}}});
    bias_ = load.vector({{{spec.prefix + "base", project_.outputs(), 1, TensorRole::bias}}});
    return;
  }
  gain_ = load.vector({{{spec.prefix + "hc_norm.weight", columns, 1, TensorRole::gain_less_one}}});
  expand_.emplace(load, Linear::Spec{.inputs = spec.rank,
                                     .parts = {{spec.prefix + "input_mix_weight_up", columns}},
                                     .stays_float = true});
  inner_ = load.rows("stream inner", spec.rank, load.activation_dtype());
  gates_ = load.rows("stream gates", columns, load.activation_dtype());
}

Matrix HyperConnection::read(const Step& step, Matrix streams, Pending pending) const {
  const int rows = step.batch.rows;
  write_({streams.top(rows), output_, pending, weights_, gain_.data(), normed_.top(rows)});
  project_(step, normed_, logits_);
  weigh_({logits_.top(rows), scales_.data(), bias_.data(), inner_, weights_});
  if (expand_) (*expand_)(step, inner_, gates_);
  read_({(expand_ ? normed_ : streams).top(rows), gates_, input_, weights_, output_});
  return input_.top(rows);
}

void HyperConnection::around(const Step& step, Matrix streams, Pending& pending,
                             FunctionRef<void(Matrix, Matrix)> block) const {
  block(read(step, streams, pending), output_.top(step.batch.rows));
  pending = expand_ ? Pending::add : Pending::mix;
}

void HyperConnection::settle(const Step& step, Matrix streams, Pending& pending) const {
  if (pending == Pending::none) return;
  write_({streams.top(step.batch.rows), output_, std::exchange(pending, Pending::none), weights_});
}

}  // namespace keel::layers
