#include "verify/kernels/ceilings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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
  const std::size_t room = std::min(kGiB, backend.device().memory().available / 4);
  const int tall = 256 * std::max(1, static_cast<int>(room / (256 * 2 * kTimedColumns)));
  const ops::WeightShape large{WeightFormat::bf16, tall, kTimedColumns};
  const Timing read = time_linear(backend, skipped, large, DType::bf16, 1);
  std::vector<Ceiling> ceilings{
      {"memory read", 2e-9 * tall * kTimedColumns / read.seconds, "GB/s", read.kernel}};

  const bool on_host = backend.device().is_host();
  const int rows = on_host ? 256 : 4096;
  const int outputs = on_host ? 2048 : 8192;
  for (const auto& [format, served] :
       {std::pair{WeightFormat::f32, DType::f32}, std::pair{WeightFormat::bf16, DType::bf16},
        std::pair{WeightFormat::int4, DType::bf16}}) {
    const Timing product =
        time_linear(backend, skipped, {format, outputs, kTimedColumns}, served, rows);
    ceilings.push_back({fmt::format("multiply {}", name_of(format)),
                        2e-9 * rows * outputs * kTimedColumns / product.seconds, "GFLOP/s",
                        product.kernel});
  }
  return ceilings;
}

}  // namespace keel::verify
