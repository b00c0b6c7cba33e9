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

CodeTables::CodeTables(layers::Loader& load, const TalkerShape& shape) {
  for (int group = 0; group < shape.groups; ++group) {
    const layers::Weight& weight = load.matrix(
        {{{.name = group == 0 ? "talker.model.codec_embedding.weight"
                              : fmt::format("talker.code_predictor.model.codec_embedding.{}.weight",
                                            group - 1),
           .rows = (group == 0 ? shape.talker : shape.predictor).tokens,
           .columns = shape.talker.hidden,
           .stays_float = true}}});
    tables_.push_back({&weight, load.select<ops::Embed>({weight.shape}),
                       load.select<ops::Embed>({weight.shape, true})});
  }
}

void CodeTables::look_up(int group, const Token* codes, Matrix output) const {
  tables_[group].replace({tables_[group].weight->data, codes, output});
}

void CodeTables::add_frames(const Token* codes, const float* scales, Matrix output) const {
  for (int group = 0; group < std::ssize(tables_); ++group) {
    tables_[group].add({tables_[group].weight->data, codes + group * output.rows, output,
                        group == 0 ? scales : scales + output.rows});
  }
}

void FrameColumns::set(int row, std::span<const Token> frame) {
  const std::size_t rows = scales.size() / 2;
  for (std::size_t group = 0; group < frame.size(); ++group) {
    codes[group * rows + row] = frame[group];
    scales[group == 0 ? row : rows + row] = 1;
  }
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

RowEmbedder::RowEmbedder(layers::Loader& load, const CodeTables& tables, int groups,
                         const TensorSpec& text, const Resizer::Spec& resizer)
    : tables_(tables),
      groups_(groups),
      embed_(load, load.matrix({{text}})),
      resize_(load, resizer),
      port_(load, "prompt", 1),
      tokens_(load.array<Token>("prompt tokens", resize_.input().rows)),
      codes_(load.array<Token>("prompt codes", resize_.input().rows, groups)),
      scales_(load.array<float>("prompt scales", resize_.input().rows, 2)) {}

std::vector<float> RowEmbedder::operator()(std::span<const Row> rows) const {
  std::vector<float> values;
  for (const layers::Slab& slab :
       layers::cut_slabs(static_cast<int>(rows.size()), resize_.input().rows)) {
    const int count = slab.step.batch.rows;
    std::vector<Token> tokens(count);
    FrameColumns frames(count, groups_);
    for (int row = 0; row < count; ++row) {
      tokens[row] = rows[slab.first + row].text;
      frames.set(row, rows[slab.first + row].codes);
    }
    port_.upload(tokens_, tokens);
    port_.upload(codes_, frames.codes);
    port_.upload(scales_, frames.scales);
    embed_(tokens_, resize_.input().top(count));
    const Matrix sums = resize_(count);
    tables_.add_frames(codes_, scales_, sums);
    std::ranges::copy(port_.download(sums), std::back_inserter(values));
  }
  return values;
}

}  // namespace keel::models::qwen_speech
