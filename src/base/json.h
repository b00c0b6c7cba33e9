#pragma once

// Declares Json only. Source files that read or build values include <nlohmann/json.hpp>.
#include <nlohmann/json_fwd.hpp>

namespace keel {

// Keeps keys in order, as templates need. Inserting a key is linear in the object's size.
using Json = nlohmann::ordered_json;

}  // namespace keel
