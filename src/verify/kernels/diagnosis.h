#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/plan.h"
#include "verify/kernels/ceilings.h"
#include "verify/kernels/check.h"

namespace keel::verify {

struct DeviceListing {
  std::string flag;                  // the value of --device
  std::string description;           // its name, or why it cannot be used
  std::optional<MemoryInfo> memory;  // none if it cannot
};

// What `keel doctor` found.
struct Diagnosis {
  std::vector<DeviceListing> devices;
  int threads = 0;
  std::string device;  // the one that the rest is about
  std::vector<Ceiling> ceilings;
  std::vector<KernelResult> kernels;
  std::vector<ops::Plan::Entry> plan;  // empty with no model
};

// Both end in a newline.
std::string format_table(const Diagnosis& diagnosis);
std::string format_json(const Diagnosis& diagnosis);

}  // namespace keel::verify
