#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace keel::log {

enum class Level { debug, info, warning, error };

// Messages go to standard error at once, one line each.
void write(Level level, std::string_view message);
void set_level(Level lowest);
// From now on each line is a JSON object.
void use_json();

// While it lives, its thread's messages carry a request's id, which must outlive it.
class RequestScope {
 public:
  explicit RequestScope(std::string_view id);
  RequestScope(const RequestScope&) = delete;
  RequestScope& operator=(const RequestScope&) = delete;
  ~RequestScope();

 private:
  std::string_view outer_;
};

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace keel::log
