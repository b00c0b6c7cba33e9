#include "ops/modulate.h"

#include <cmath>
#include <span>

namespace keel::ops {

void Modulate::twin_row(const Spec& spec, const Args& args, int row) {
  visit(args.passing.dtype, [&]<class T>(T) {
    const std::span residual(args.residual.row<float>(row), spec.columns);
    T* passing = args.passing.row<T>(row);
    const int pick = args.picks[row];
    if (args.gates.rows > 0) {
      const float* gates = args.gates.row<float>(pick);
      for (int i = 0; i < spec.columns; ++i) residual[i] += gates[i] * to_float(passing[i]);
    }
    double sum = 0;
    for (const float value : residual) sum += value;
    const double mean = sum / spec.columns;
    double squares = 0;
    for (const float value : residual) squares += (value - mean) * (value - mean);
    const double factor = 1 / std::sqrt(squares / spec.columns + spec.epsilon);
    const float* scales = args.scales.row<float>(pick);
    const float* shifts = args.shifts.row<float>(pick);
    for (int i = 0; i < spec.columns; ++i) {
      const auto normed = static_cast<float>((residual[i] - mean) * factor);
      passing[i] = from_float<T>(normed * (1 + scales[i]) + shifts[i]);
    }
  });
}

}  // namespace keel::ops
