#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "verify/kernels/check.h"
#include "verify/kernels/workspace.h"

namespace keel::verify {

inline constexpr DType kServedTypes[] = {DType::f32, DType::f16, DType::bf16};
// No call of a check has more.
inline constexpr int kMostCheckedRows = 256;

// The relative error of one rounding. That of float32 allows for a sum of some hundred terms.
constexpr double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 0x1p-18;
  return dtype == DType::f16 ? 0x1p-11 : 0x1p-8;
}

// A number of rows that fills no tile exactly.
constexpr int rows_for(ops::Lane lane) { return lane == ops::Lane::decode ? 3 : 70; }

struct Outcome {
  std::vector<float> values;          // may differ by rounding
  std::vector<std::int32_t> choices;  // may not differ

  void add(const std::vector<float>& more) {
    values.insert(values.end(), more.begin(), more.end());
  }
};

template <class Op>
using Launch = std::function<void(const typename Op::Args&)>;

// Makes its operands in the workspace, launches the op, and reads the results back.
template <class Op>
using Trial = std::function<Outcome(Workspace&, ops::Lane, const Launch<Op>&)>;

template <class Op>
Launch<Op> launcher(Workspace& space, const ops::Kernel<Op>& kernel,
                    const typename Op::Spec& spec) {
  void* scratch = space.reserve(kernel.scratch_bytes(spec, kMostCheckedRows));
  return
      [&kernel, spec, scratch](const typename Op::Args& args) { kernel.run(spec, args, scratch); };
}

// For a trial that needs a second op: its twin on the host, or else its plainest kernel.
template <class Op>
void run_plainly(Workspace& space, const typename Op::Spec& spec, const typename Op::Args& args) {
  if (space.backend() == nullptr) return Op::twin(spec, args);
  const auto& kernels = space.backend()->kernels().of<Op>();
  require(!kernels.empty(), "there is no kernel for {}", Op::kName);
  launcher(space, kernels.back(), spec)(args);
}

// Runs trials on twins and on kernels, and keeps the score.
class Checker {
 public:
  using Filter = std::function<bool(const ops::KernelUse&)>;

  Checker(ops::Backend& backend, Filter is_wanted)
      : backend_(backend), is_wanted_(std::move(is_wanted)) {}

  DType activations(DType served) const { return backend_.activation_dtype(served); }

  // `rounding` is the coarsest that the spec lets a kernel do.
  template <class Op>
  void check(const typename Op::Spec& spec, double rounding, const Trial<Op>& trial) {
    const auto& kernels = backend_.kernels().of<Op>();
    if (kernels.empty()) result_for(Op::kName, "").objection = "this device has no kernel for it";
    for (const ops::Lane lane : {ops::Lane::decode, ops::Lane::prompt}) {
      std::optional<Outcome> expected;
      for (const ops::Kernel<Op>& kernel : kernels) {
        KernelResult& result = result_for(Op::kName, kernel.name);
        const bool is_wanted = is_wanted_(ops::KernelUse::of(kernel, spec));
        if (!admits(result, is_wanted ? kernel.objection(spec, lane) : "skipped on request"))
          continue;
        if (!expected) {
          Workspace host;
          expected =
              trial(host, lane, [&](const typename Op::Args& args) { Op::twin(spec, args); });
        }
        run_case(result, Op::describe(spec), lane, *expected, rounding, [&](Workspace& space) {
          return trial(space, lane, launcher(space, kernel, spec));
        });
      }
    }
  }

  std::vector<KernelResult> results() const { return {results_.begin(), results_.end()}; }

 private:
  KernelResult& result_for(std::string_view op, const std::string& kernel);
  static bool admits(KernelResult& result, std::string_view objection);
  void run_case(KernelResult& result, const std::string& spec, ops::Lane lane,
                const Outcome& expected, double rounding, FunctionRef<Outcome(Workspace&)> run);

  ops::Backend& backend_;
  Filter is_wanted_;
  std::deque<KernelResult> results_;
};

// The cases, by kind of op.
void check_products(Checker& checker);
void check_attention(Checker& checker);
void check_recurrences(Checker& checker);
void check_rows(Checker& checker);
void check_choices(Checker& checker);
void check_sparse_attention(Checker& checker);
void check_key_rows(Checker& checker);
void check_streams(Checker& checker);
void check_signals(Checker& checker);
void check_pictures(Checker& checker);
void check_ngrams(Checker& checker);
void check_score_routing(Checker& checker);

}  // namespace keel::verify
