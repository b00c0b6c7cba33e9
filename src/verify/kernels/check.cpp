#include "verify/kernels/check.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

// A spec is known here only by its description, in which they are words.
std::set<std::string_view> formats_in(std::string spec) {
  std::ranges::replace(spec, '/', ' ');
  spec = " " + spec + " ";
  std::set<std::string_view> formats;
  for (int index = 0; index < kWeightFormats; ++index) {
    const std::string_view name = name_of(static_cast<WeightFormat>(index));
    if (spec.find(fmt::format(" {} ", name)) != std::string::npos) formats.insert(name);
  }
  return formats;
}

std::vector<KernelResult> run_cases(Checker checker) {
  check_products(checker);
  check_attention(checker);
  check_recurrences(checker);
  check_rows(checker);
  check_choices(checker);
  check_sparse_attention(checker);
  check_key_rows(checker);
  check_streams(checker);
  check_signals(checker);
  check_pictures(checker);
  check_ngrams(checker);
  check_score_routing(checker);
  return checker.results();
}

}  // namespace

std::vector<KernelResult> check_kernels(ops::Backend& backend,
                                        const std::vector<std::string>& skipped) {
  std::vector<KernelResult> results =
      run_cases({backend, [&](const ops::KernelUse& use) {
                   return std::ranges::count(skipped, use.kernel) == 0;
                 }});
  std::ranges::stable_sort(results, {}, &KernelResult::op);
  return results;
}

std::string check_use(ops::Backend& backend, const ops::KernelUse& use) {
  const std::set<std::string_view> formats = formats_in(use.spec);
  for (const bool any_types : {false, true}) {
    const auto is_alike = [&](const ops::KernelUse& other) {
      return other.op == use.op && other.kernel == use.kernel &&
             (any_types || (other.served == use.served &&
                            std::ranges::includes(formats, formats_in(other.spec))));
    };
    for (const KernelResult& result : run_cases({backend, is_alike})) {
      if (result.cases > 0) return result.fault;
    }
  }
  return {};
}

std::string kind_of(const ops::KernelUse& use) {
  std::string kind = fmt::format("{} {} in {}:", use.op, use.kernel,
                                 use.served ? name_of(*use.served) : "any dtype");
  for (const std::string_view format : formats_in(use.spec)) kind += fmt::format(" {}", format);
  return kind;
}

void require_agreement(const std::vector<KernelResult>& results) {
  for (const KernelResult& result : results) {
    require(result.fault.empty(), "the kernel {} for {} disagrees with its twin: {}", result.kernel,
            result.op, result.fault);
  }
}

}  // namespace keel::verify
