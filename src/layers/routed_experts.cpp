#include "layers/routed_experts.h"

namespace keel::layers {
namespace {

constexpr int kChoiceWords = sizeof(ops::Choice) / sizeof(float);

std::size_t bytes_of(const Matrix& matrix, int rows) {
  return size_of(matrix.dtype) * matrix.columns * rows;
}

}  // namespace

RoutedExperts::RoutedExperts(Loader& load, Loader& home, const ExpertStacks::Spec& spec)
    : device_(&load.device()),
      choices_(load.rows("choices", spec.choices * kChoiceWords, DType::f32)),
      stacks_(home, spec) {
  if (&home == &load) return;
  staged_ = {load.staged_rows("choices", choices_.columns, DType::f32),
             load.staged_rows("expert inputs", spec.hidden, load.activation_dtype()),
             home.rows("expert inputs", spec.hidden, DType::f32),
             load.staged_rows("expert sums", spec.hidden, DType::f32)};
}

void RoutedExperts::operator()(const Step& step, Matrix input, Matrix output) const {
  const int rows = step.batch.rows;
  if (!staged_)
    return stacks_(choices(), input.top(rows), output.top(rows), step.batch.decode_rows);
  device_->download(staged_->choices.data, choices_.data, bytes_of(choices_, rows));
  device_->download(staged_->input.data, input.data, bytes_of(input, rows));
  device_->download(staged_->output.data, output.data, bytes_of(output, rows));
  device_->queue_on_host([this, rows] { run_on_host(rows); });
  device_->upload(output.data, staged_->output.data, bytes_of(output, rows));
}

void RoutedExperts::run_on_host(int rows) const {
  const auto& [choices, input, widened, output] = staged_.value();
  decode_row(format_of(input.dtype), input.row<std::byte>(0),
             {widened.row<float>(0), std::size_t{1} * rows * input.columns});
  stacks_(choices.row<ops::Choice>(0), widened.top(rows), output.top(rows), 0);
}

}  // namespace keel::layers
