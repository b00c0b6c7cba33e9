#include "ops/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace keel::ops {
namespace {

std::string join(const std::vector<std::string>& parts) {
  std::string joined;
  for (const std::string& part : parts) joined += (joined.empty() ? "" : "; ") + part;
  return joined;
}

}  // namespace

// An unknown name is no error, since kernels come and go with builds and devices.
void Plan::skip(const std::string& kernel) {
  unwanted_.insert(kernel);
  const std::set<std::string>& known = backend_.kernels().names();
  if (known.contains(kernel)) return;
  log::warning("{} has no kernel called {} to skip; it has {}", backend_.device().name(), kernel,
               join({known.begin(), known.end()}));
}

bool Plan::has_two_lanes() const {
  return std::ranges::any_of(
      entries_, [](const Entry& entry) { return entry.decode_kernel != entry.prompt_kernel; });
}

void Plan::log() const {
  for (const Entry& entry : entries_) {
    const std::string kernels =
        entry.decode_kernel == entry.prompt_kernel
            ? entry.prompt_kernel
            : fmt::format("{} (prompt), {} (decode)", entry.prompt_kernel, entry.decode_kernel);
    log::info("kernel for {} {}: {}{}", entry.op, entry.spec, kernels,
              entry.skipped.empty() ? "" : " [skipped " + join(entry.skipped) + "]");
  }
}

void Plan::accept(Entry& entry, const std::vector<std::string>& objections,
                  std::size_t scratch_bytes) {
  require(!scratch_, "{} was planned after the scratch memory was sized", entry.op);
  scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes);
  for (const std::string& objection : objections) {
    if (std::ranges::count(entry.skipped, objection) == 0) entry.skipped.push_back(objection);
  }
}

void Plan::fail_to_fit(const Entry& entry, const std::vector<std::string>& objections) {
  fail("{} has no kernel for {} {} ({})", backend_.device().name(), entry.op, entry.spec,
       objections.empty() ? "the op is not implemented there" : join(objections));
}

Plan::Entry& Plan::record(Entry entry) {
  const auto known = std::ranges::find_if(entries_, [&](const Entry& other) {
    return other.op == entry.op && other.spec == entry.spec &&
           other.prompt_kernel == entry.prompt_kernel;
  });
  return known != entries_.end() ? *known : entries_.emplace_back(std::move(entry));
}

}  // namespace keel::ops
