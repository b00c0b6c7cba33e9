#pragma once

#include <algorithm>
#include <array>

#include "base/function_ref.h"
#include "runtime/links.h"

namespace keel::gpu {

// Every rank calls this. If `work` throws on any, they all throw the first one's error.
inline void on_all_or_none(Links& links, FunctionRef<void()> work) {
  std::array<char, 256> failure{};
  try {
    work();
  } catch (const Error& error) {
    std::string_view(error.what()).copy(failure.data(), failure.size() - 1);
  }
  for (const auto& each : gather_all(links, failure)) require(each[0] == 0, "{}", each.data());
}

}  // namespace keel::gpu
