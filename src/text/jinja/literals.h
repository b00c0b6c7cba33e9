#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace keel::jinja {

// Each removes the literal that `source` starts with and returns its value.
Value take_string(std::string_view& source);
Value take_number(std::string_view& source, bool integer_only);

}  // namespace keel::jinja
