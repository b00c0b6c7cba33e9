#pragma once

#include <string>
#include <vector>

#include "ops/backend.h"

namespace keel::verify {

// The best rate that the device reached through the linear kernel that a model would get.
struct Ceiling {
  std::string name;
  double rate = 0;
  std::string unit;
  std::string kernel;
};

// Reading a weight that no cache holds, and multiplying weights by prompts. One that cannot be
// measured is left out, with a warning.
std::vector<Ceiling> measure_ceilings(ops::Backend& backend,
                                      const std::vector<std::string>& skipped);

}  // namespace keel::verify
