#include "models/qwen_vision/block.h"

#include <cmath>

#include "checkpoint/sources.h"

namespace keel::models::qwen_vision {
namespace {

using layers::Linear;
using layers::Loader;

// A projection out of the residual stream, with each `run` of outputs filled up to `padded`.
Linear::Spec widening(Linear::Spec spec, const layers::Norm& norm, int run, int padded) {
  spec.norm = norm;
  spec.arrange_outputs = [=](WeightSource rows) { return pad_rows(std::move(rows), run, padded); };
  return spec;
}

// The projection back into it.
Linear::Spec narrowing(const std::string& name, int inputs, int hidden, int run, int padded) {
  Linear::Spec spec = projection(name, inputs, hidden, ops::Epilogue::add);
  spec.arrange_inputs = [=](const WeightSource& rows) { return pad_columns(rows, run, padded); };
  return spec;
}

Linear::Spec inner_projection(const Shape& shape, const std::string& at, const layers::Norm& norm) {
  if (!shape.is_older()) {
    return widening(
        projection(at + "linear_fc1", shape.hidden, shape.inner, ops::Epilogue::gelu_tanh), norm,
        shape.inner, shape.padded_inner());
  }
  Linear::Spec spec =
      projection(at + "gate_proj", shape.hidden, shape.inner, ops::Epilogue::swiglu);
  spec.parts.push_back({at + "up_proj", shape.inner});
  return widening(spec, norm, 2 * round_up(shape.inner, ops::kGateRun), 2 * shape.padded_inner());
}

}  // namespace

Linear::Spec projection(const std::string& name, int inputs, int outputs, ops::Epilogue epilogue) {
  return {.inputs = inputs,
          .parts = {{name, outputs}},
          .bias = true,
          .epilogue = epilogue,
          .stays_float = true};
}

layers::EncoderLayer::Spec block(Loader& load, const Shape& shape, const ops::HeadShape& heads,
                                 const std::string& at) {
  return {
      .qkv = widening(projection(at + "attn.qkv", shape.hidden, 3 * shape.hidden),
                      {load, at + "norm1", shape.norm(), shape.hidden}, shape.head_size(),
                      heads.head_size),
      .output = narrowing(at + "attn.proj", shape.hidden, shape.hidden, shape.head_size(),
                          heads.head_size),
      .up = inner_projection(shape, at + "mlp.", {load, at + "norm2", shape.norm(), shape.hidden}),
      .down = narrowing(at + (shape.is_older() ? "mlp.down_proj" : "mlp.linear_fc2"), shape.inner,
                        shape.hidden, shape.inner, shape.padded_inner()),
      .heads = heads,
      .scale = static_cast<float>(1 / std::sqrt(shape.head_size())),
      .rope_pairs = shape.head_size() / 2,
  };
}

}  // namespace keel::models::qwen_vision
