#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "backends/open.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/delta_rule.h"
#include "ops/gather.h"
#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/sample.h"
#include "ops/shift.h"
#include "verify/kernels/check.h"

namespace keel::verify {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Adds a kernel that calls `body(the right kernel, spec, args)`.
template <class Op, class Body>
void plant(ops::Backend& backend, const std::string& name, Body body) {
  auto& kernels = backend.kernels().of<Op>();
  ops::Kernel<Op> wrong = kernels.back();
  wrong.name = name;
  wrong.run = [body, right = wrong.run](const auto& spec, const auto& args, void* scratch) {
    body([&](const auto& with, const auto& on) { right(with, on, scratch); }, spec, args);
  };
  kernels.insert(kernels.begin(), std::move(wrong));
}

void plant_faults(ops::Backend& backend) {
  plant<ops::Linear>(backend, "wrong in one format", [](auto run, auto spec, auto args) {
    run(spec, args);
    if (spec.weight.format != WeightFormat::iq4 || spec.served != DType::bf16) return;
    for (int row = 0; row < args.output.rows; ++row) {
      for (int i = 0; i < args.output.columns; ++i)
        args.output.template row<float>(row)[i] *= 1.03F;
    }
  });
  plant<ops::Attention>(backend, "wrong kind", [](auto run, auto spec, auto args) {
    if (spec.kind == ops::AttentionKind::cross) spec.kind = ops::AttentionKind::causal;
    run(spec, args);
  });
  plant<ops::CacheWrite>(backend, "wrong key gain", [](auto run, auto spec, auto args) {
    args.key_gain = args.query_gain;
    run(spec, args);
  });
  plant<ops::DeltaRule>(backend, "wrong: forgets", [](auto run, auto spec, auto args) {
    run(spec, args);
    std::fill_n(args.slots.base, args.slots.stride, std::byte{0});
  });
  plant<ops::Norm>(backend, "wrong: one NaN", [](auto run, auto spec, auto args) {
    run(spec, args);
    set(args.output, 1, 1, NAN);
  });
  plant<ops::Gather>(backend, "wrong: overruns", [](auto run, auto spec, auto args) {
    run(spec, args);
    set(args.output, args.output.rows, 0, 1);
  });
  plant<ops::Sample>(backend, "wrong token", [](auto run, auto spec, auto args) {
    run(spec, args);
    ++args.tokens[0];
  });
}

TEST(KernelCheck, FailsThePlantedKernelsAndNoOthers) {
  ThreadPool pool(1);
  const auto backend = open_backend("cpu", pool);
  plant_faults(*backend);
  backend->kernels().of<ops::Shift>().clear();

  const std::vector<KernelResult> results = check_kernels(*backend);
  int faults = 0;
  for (const KernelResult& result : results) {
    SCOPED_TRACE(result.op + " " + result.kernel + ": " + result.fault);
    EXPECT_EQ(!result.fault.empty(), result.kernel.starts_with("wrong"));
    EXPECT_EQ(result.cases == 0, !result.objection.empty());
    faults += result.fault.empty() ? 0 : 1;
  }
  EXPECT_EQ(faults, 7);
  EXPECT_THAT(results, testing::Contains(
                           testing::FieldsAre("shift", "", 0, 0, "", HasSubstr("has no kernel"))));
  EXPECT_THAT([&] { require_agreement(results); },
              ThrowsMessage<Error>(HasSubstr("wrong kind for attention disagrees")));
}

}  // namespace
}  // namespace keel::verify
