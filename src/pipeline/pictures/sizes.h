#pragma once

#include <optional>
#include <string_view>

#include "base/size.h"

namespace keel::pictures {

// Reads WIDTHxHEIGHT, or gives nothing for `auto`. Throws InvalidRequest if no model can make it.
std::optional<Size> read_size(std::string_view text);

// Of about so many pixels and the same shape, in multiples of 32.
Size with_area(Size shape, int pixels);

// JoyImage was trained on the sizes, in multiples of 64, that come closest to 1,024 squared.
Size nearest_bucket(Size shape);

}  // namespace keel::pictures
