#pragma once

#include <string>

#include "text/jinja/value.h"

namespace keel::jinja {

// Python's `pattern % operand`.
std::string percent_format(const Value& pattern, const Value& operand);
// Python's `pattern.format(...)`.
std::string brace_format(const Value& pattern, const Arguments& arguments);

}  // namespace keel::jinja
