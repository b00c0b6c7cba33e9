#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>

#include "checkpoint/config.h"

namespace keel::cli {

// The value of a flag that takes a JSON object.
class JsonFlag {
 public:
  explicit JsonFlag(std::string_view text) : object_(parse_json_object(text, kOrigin)) {}

  Config config() const { return {*object_, kOrigin}; }

  // Refuses any other key, at the top or in `section`.
  void allow_only(std::initializer_list<std::string_view> keys,
                  const char* section = nullptr) const;

 private:
  static constexpr char kOrigin[] = "its value";

  std::shared_ptr<const Json> object_;
};

}  // namespace keel::cli
