#pragma once

#include <memory>

#include "ops/backend.h"

namespace keel::test {

// Runs every op as its twin, on weights left as plain rows. It keeps activations in fp32.
std::unique_ptr<ops::Backend> make_twin_backend();

}  // namespace keel::test
