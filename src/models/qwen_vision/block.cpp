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
                      {load, at + "norm1", kLayerNorm, shape.hidden}, shape.head_size(),
                      heads.head_size),
      .output = narrowing(at + "attn.proj", shape.hidden, shape.hidden, shape.head_size(),
                          heads.head_size),
      .up = widening(
          projection(at + "mlp.linear_fc1", shape.hidden, shape.inner, ops::Epilogue::gelu_tanh),
          {load, at + "norm2", kLayerNorm, shape.hidden}, shape.inner, shape.padded_inner()),
      .down = narrowing(at + "mlp.linear_fc2", shape.inner, shape.hidden, shape.inner,
                        shape.padded_inner()),
      .heads = heads,
      .scale = static_cast<float>(1 / std::sqrt(shape.head_size())),
      .rope_pairs = shape.head_size() / 2,
  };
}

}  // namespace keel::models::qwen_vision
