#include "models/qwen_speech/embeddings.h"

#include <fmt/core.h>

#include <algorithm>

#include "layers/flat_batch.h"

namespace keel::models::qwen_speech {
namespace {

layers::Linear::Spec biased(const std::string& name, int inputs, int outputs) {
  return {.inputs = inputs, .parts = {{name, outputs}}, .bias = true, .float_output = true};
}

Matrix resized_rows(layers::Loader& load, const std::string& name, int columns) {
  const int rows = std::min(load.max_rows(), 1024);
  return {load.array<float>(name, rows, columns), DType::f32, rows, columns, columns};
}

}  // namespace

CodeTables load_code_tables(layers::Loader& load, const TalkerShape& shape) {
  std::vector<TensorSpec> tables(shape.groups);
  for (int group = 0; group < shape.groups; ++group) {
    tables[group] = {
        .name = group == 0 ? "talker.model.codec_embedding.weight"
                           : fmt::format("talker.code_predictor.model.codec_embedding.{}.weight",
                                         group - 1),
        .rows = (group == 0 ? shape.talker : shape.predictor).tokens,
        .columns = shape.talker.hidden,
        .stays_float = true};
  }
  return {load, tables};
}

Resizer::Resizer(layers::Loader& load, const Spec& spec)
    : up_(load, biased(spec.name + ".linear_fc1", spec.inputs, spec.inner)),
      activate_(load.select<ops::Activate>({})),
      down_(load, biased(spec.name + ".linear_fc2", spec.inner, spec.outputs)),
      input_(resized_rows(load, "resizer input", spec.inputs)),
      inner_(resized_rows(load, "resizer inner", spec.inner)),
      output_(resized_rows(load, "resizer output", spec.outputs)) {}

Matrix Resizer::operator()(int rows) const {
  const Step step{{.rows = rows}};
  up_(step, input_, inner_);
  activate_({ops::Activate::Function::silu, inner_.top(rows), inner_.top(rows)});
  down_(step, inner_, output_);
  return output_.top(rows);
}

RowEmbedder::RowEmbedder(layers::Loader& load, const CodeTables& tables, const TensorSpec& text,
                         const Resizer::Spec& resizer)
    : embed_(load, load.matrix({{text}})),
      resize_(load, resizer),
      port_(load, "prompt", 1),
      tokens_(load.array<Token>("prompt tokens", resize_.input().rows)),
      frames_(load, tables, "prompt", resize_.input().rows) {}

std::vector<float> RowEmbedder::operator()(std::span<const Row> rows) {
  std::vector<float> values;
  for (const layers::Slab& slab :
       layers::cut_slabs(static_cast<int>(rows.size()), resize_.input().rows)) {
    const int count = slab.step.batch.rows;
    std::vector<Token> tokens(count);
    std::vector<std::span<const Token>> frames(count);
    for (int row = 0; row < count; ++row) {
      tokens[row] = rows[slab.first + row].text;
      frames[row] = rows[slab.first + row].codes;
    }
    port_.upload(tokens_, tokens);
    frames_.send(frames);
    embed_(tokens_, resize_.input().top(count));
    const Matrix sums = resize_(count);
    frames_.add_to(sums);
    std::ranges::copy(port_.download(sums), std::back_inserter(values));
  }
  return values;
}

}  // namespace keel::models::qwen_speech
