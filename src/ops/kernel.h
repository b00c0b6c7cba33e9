#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ops/batch.h"

namespace keel::ops {

// The objections of a kernel that was written for the other lane, and of one whose rounding the
// spec does not allow. The plan lists neither.
inline constexpr std::string_view kOtherLane = "serves the other lane";
inline constexpr std::string_view kNotAsked = "was not asked for";

// An op is a struct with
//   kName;
//   Spec, all that is known at load, and describe(spec) for the plan;
//   Args, the operands of one call, in device memory, outputs included;
//   twin(spec, args), the plain fp32 definition, on host memory.
// Each output row depends on its own input row alone, to the bit.
template <class Op>
struct Kernel {
  using Spec = typename Op::Spec;

  std::string name;
  // `scratch` is shared by all kernels, and holds anything at all on entry.
  std::function<void(const Spec&, const typename Op::Args&, void* scratch)> run;
  // Why the kernel cannot serve this spec on this device, or empty if it can.
  std::function<std::string_view(const Spec&, Lane)> objection = [](const Spec&, Lane) {
    return std::string_view();
  };
  std::function<std::size_t(const Spec&, int max_rows)> scratch_bytes = [](const Spec&, int) {
    return std::size_t{0};
  };
};

// A backend's kernels, best first for each op.
class KernelTable {
 public:
  template <class Op>
  void add(Kernel<Op> kernel) {
    names_.insert(kernel.name);
    of<Op>().push_back(std::move(kernel));
  }

  // Those that any op has.
  const std::set<std::string>& names() const { return names_; }

  template <class Op>
  std::vector<Kernel<Op>>& of() {
    using List = std::vector<Kernel<Op>>;
    return std::any_cast<List&>(lists_.try_emplace(Op::kName, List{}).first->second);
  }

 private:
  std::map<std::string_view, std::any> lists_;
  std::set<std::string> names_;
};

}  // namespace keel::ops
