#include "verify/kernels/ceilings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "ops/linear.h"
#include "ops/plan.h"
#include "verify/kernels/workspace.h"

namespace keel::verify {
namespace {

constexpr int kTimedColumns = 4096;
constexpr int kTimings = 5;

struct Timing {
  double seconds = INFINITY;
  std::string kernel;
};

Timing time_linear(ops::Backend& backend, const std::vector<std::string>& skipped,
                   const ops::WeightShape& weight, DType served, int rows) {
  ops::Plan plan(backend, rows);
  for (const std::string& kernel : skipped) {
    if (backend.kernels().names().contains(kernel)) plan.skip(kernel);
  }
  const DType activations = backend.activation_dtype(served);
  const auto linear =
      plan.select<ops::Linear>({.weight = weight, .served = served, .output = activations});
  plan.allocate_scratch();

  Workspace space(backend);
  const bool decodes = rows == 1;
  const ops::Linear::Args args{.weight = space.weight(weight),
                               .input = space.matrix(activations, rows, weight.columns),
                               .output = space.reserve(activations, rows, weight.rows),
                               .decode_rows = decodes ? rows : 0};
  const ops::Plan::Entry& entry = plan.entries().front();
  Timing best{.kernel = decodes ? entry.decode_kernel : entry.prompt_kernel};
  // A GPU needs a run of launches to hide the cost of one.
  const int calls = backend.device().is_host() ? 1 : 8;
  for (int timing = 0; timing < kTimings; ++timing) {
    const double seconds = backend.device().time([&] {
      for (int call = 0; call < calls; ++call) linear(args);
    });
    best.seconds = std::min(best.seconds, seconds / calls);
  }
  return best;
}

}  // namespace

std::vector<Ceiling> measure_ceilings(ops::Backend& backend,
                                      const std::vector<std::string>& skipped) {
  std::vector<Ceiling> ceilings;
  const auto measure = [&](const std::string& name, const ops::WeightShape& weight, int rows) {
    const DType served = weight.format == WeightFormat::f32 ? DType::f32 : DType::bf16;
    try {
      const Timing timing = time_linear(backend, skipped, weight, served, rows);
      // A value of bfloat16 is two bytes to read, and a value of any format two operations a row.
      const double billions = 2e-9 * rows * weight.rows * weight.columns;
      ceilings.push_back(
          {name, billions / timing.seconds, rows == 1 ? "GB/s" : "GFLOP/s", timing.kernel});
    } catch (const Error& error) {
      log::warning("cannot measure {}: {}", name, error.what());
    }
  };

  const std::size_t room = std::min(kGiB, backend.device().memory().available / 4);
  const int tall = 256 * std::max(1, static_cast<int>(room / (256 * 2 * kTimedColumns)));
  measure("memory read", {WeightFormat::bf16, tall, kTimedColumns}, 1);
  const bool on_host = backend.device().is_host();
  for (const WeightFormat format : {WeightFormat::f32, WeightFormat::bf16, WeightFormat::int4}) {
    measure(fmt::format("multiply {}", name_of(format)),
            {format, on_host ? 2048 : 8192, kTimedColumns}, on_host ? 256 : 4096);
  }
  return ceilings;
}

}  // namespace keel::verify
