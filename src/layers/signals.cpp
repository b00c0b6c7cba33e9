#include "layers/signals.h"

namespace keel::layers {

SignalPort::SignalPort(Loader& load, const std::string& name, int max_rows)
    : device_(&load.device()),
      spans_(load.array<ops::RowSpan>(name + " spans", max_rows)),
      voices_(load.array<std::int32_t>(name + " voices", max_rows)) {}

Signals SignalPort::lay_out(std::span<const Stage::Work> pass) const {
  std::vector<int> lengths;
  std::vector<std::int32_t> voices;
  for (const Stage::Work& work : pass) {
    lengths.push_back(work.input.rows);
    voices.resize(voices.size() + work.input.rows, work.conditioning->voice);
  }
  upload(voices_, voices);
  return lay_out(lengths);
}

Signals SignalPort::lay_out(std::span<const int> lengths) const {
  std::vector<ops::RowSpan> spans;
  for (const int length : lengths) {
    const auto first = static_cast<int>(spans.size());
    spans.resize(first + length, {first, first + length});
  }
  upload(spans_, spans);
  return {spans_, static_cast<int>(spans.size())};
}

Signals SignalPort::lay_out(int rows) const { return lay_out(std::span(&rows, 1)); }

std::vector<float> SignalPort::download(Matrix from) const {
  std::vector<float> values(std::size_t{1} * from.rows * from.columns);
  device_->download(values.data(), from.data, sizeof(float) * values.size());
  device_->synchronize();
  return values;
}

void SignalPort::clear(Matrix matrix) const {
  device_->fill(matrix.data, std::byte{0}, sizeof(float) * matrix.rows * matrix.columns);
}

}  // namespace keel::layers
