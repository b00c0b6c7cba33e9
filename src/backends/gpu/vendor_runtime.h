#pragma once

#include <string_view>

#include "backends/gpu/vendor_api.h"

// What stands between a build and a card. Each vendor has a file for these, and each throws an
// Error that says what the machine lacks.
namespace keel::gpu {

// Comes before any call of the vendor's API. Returns the number of cards, which is at least 1.
int start_runtime();

// Comes before the first kernel on a card.
void load_kernels(const Properties& card);

// Throws unless the call succeeded. Both vendors share this one.
void check(Status status, std::string_view doing);

}  // namespace keel::gpu
