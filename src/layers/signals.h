#pragma once

#include <span>
#include <string>

#include "layers/loader.h"
#include "ops/row_span.h"
#include "state/stage.h"

namespace keel::layers {

// The signals of one pass, one after another.
struct Signals {
  const ops::RowSpan* spans = nullptr;  // on the device
  int spanned_rows = 0;
  int rate = 1;          // rows for each of those
  ops::SignalPast past;  // of all convolutions, if the signals come in pieces

  int rows() const { return spanned_rows * rate; }
  Signals times(int factor) const { return {spans, spanned_rows, rate * factor, past}; }
  Signals over(int factor) const { return {spans, spanned_rows, rate / factor, past}; }
};

// fp32 memory that holds a matrix of any width.
class SignalBuffer {
 public:
  SignalBuffer(Loader& load, const std::string& name, int rows, std::size_t row_values)
      : data_(load.array<float>(name, rows, row_values)) {}

  Matrix operator()(const Signals& signals, int columns) const {
    return {data_, DType::f32, signals.rows(), columns, columns};
  }

 private:
  float* data_;
};

// Moves a pass between the host and the device. A transfer has ended when its call returns.
class SignalPort {
 public:
  SignalPort(Loader& load, const std::string& name, int max_rows);

  Signals lay_out(std::span<const Stage::Work> pass) const;
  Signals lay_out(std::span<const int> lengths) const;
  // Of one signal.
  Signals lay_out(int rows) const;
  // Of the last pass, for each row.
  const std::int32_t* voices() const { return voices_; }

  template <class T>
  void upload(T* to, const std::vector<T>& values) const {
    device_->upload(to, values.data(), sizeof(T) * values.size());
    device_->synchronize();
  }
  // For these two a matrix has no gap between rows.
  std::vector<float> download(Matrix from) const;
  void clear(Matrix matrix) const;

 private:
  Device* device_;
  ops::RowSpan* spans_;
  std::int32_t* voices_;
};

}  // namespace keel::layers
