#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keel::torch {

// What a pickle describes, as inert data. A call is written down, and never made.
class Pickle {
 public:
  enum class Kind {
    other,
    integer,
    text,
    sequence,
    mapping,   // keys and values alternate
    global,    // the module and the name
    call,      // the callee, its arguments, and then any keys and values that were set in it
    external,  // a persistent id
  };
  struct Value {
    Kind kind = Kind::other;
    std::int64_t number = 0;
    std::string_view text;
    std::vector<std::uint32_t> items;
  };

  // The bytes must outlive it. `path` is for errors.
  Pickle(std::string_view bytes, const std::string& path);

  const Value& root() const { return values_[root_]; }
  // Values may contain themselves.
  const Value& operator[](std::uint32_t item) const { return values_[item]; }

 private:
  std::vector<Value> values_;
  std::uint32_t root_;
};

}  // namespace keel::torch
