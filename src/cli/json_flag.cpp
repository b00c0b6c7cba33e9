#include "cli/json_flag.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace keel::cli {

void JsonFlag::allow_only(std::initializer_list<std::string_view> keys, const char* section) const {
  const Config settings = section != nullptr ? config().section(section) : config();
  if (settings.empty()) return;
  for (const auto& [key, value] : (section != nullptr ? object_->at(section) : *object_).items()) {
    if (settings.has(key) && std::ranges::count(keys, key) == 0) {
      settings.reject(key, "but that key is not supported");
    }
  }
}

}  // namespace keel::cli
