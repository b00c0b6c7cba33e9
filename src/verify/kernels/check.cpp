#include "verify/kernels/check.h"

#include <algorithm>

#include "base/error.h"
#include "verify/kernels/checker.h"

namespace keel::verify {

std::vector<KernelResult> check_kernels(ops::Backend& backend,
                                        const std::vector<std::string>& skipped) {
  Checker checker(backend, skipped);
  check_products(checker);
  check_attention(checker);
  check_recurrences(checker);
  check_rows(checker);
  check_choices(checker);
  std::vector<KernelResult> results = checker.results();
  std::ranges::stable_sort(results, {}, &KernelResult::op);
  return results;
}

void require_agreement(const std::vector<KernelResult>& results) {
  for (const KernelResult& result : results) {
    require(result.fault.empty(), "the kernel {} for {} disagrees with its twin: {}", result.kernel,
            result.op, result.fault);
  }
}

}  // namespace keel::verify
