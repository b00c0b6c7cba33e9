#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

// Python's string algorithms, each metered and linear in its input.
namespace keel::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

// Appends within the limits on work and size.
void append(std::string& out, std::string_view text);
std::string repeat(std::string_view text, std::int64_t times);

// Byte offsets, or `kNowhere`.
std::size_t find_first(std::string_view text, std::string_view part);
std::size_t find_last(std::string_view text, std::string_view part);

enum class Side { left, right, both };
// Strips whitespace if `characters` is None.
Value strip(const Value& text, const Value& characters, Side side);
// Adds `fill` on `side` up to `width` characters. An odd one out goes to the right.
std::string pad(std::string_view text, std::int64_t width, std::string_view fill, Side side);
std::string center(std::string_view text, std::int64_t width, std::string_view fill);

// A negative `limit` is none. Splits at runs of whitespace if `separator` is None.
List split(std::string_view text, const Value& separator, std::int64_t limit, Side from);
List split_lines(std::string_view text, bool keep_ends);
std::string replace(std::string_view text, std::string_view old, std::string_view replacement,
                    std::int64_t limit);
std::string escape_html(std::string_view text);

}  // namespace keel::jinja
