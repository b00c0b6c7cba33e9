#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"

namespace keel {

inline constexpr int kMaxJsonDepth = 64;

// Parses a client's JSON in linear time and to a bounded depth. Throws InvalidRequest for `field`,
// which is empty for a whole body.
std::shared_ptr<const Json> parse_json(std::string_view text, const std::string& field = "");

}  // namespace keel
