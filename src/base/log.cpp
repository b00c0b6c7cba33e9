#include "base/log.h"

// fmt's out-of-line half is compiled here, once: distributions ship it only as a shared library,
// and its header-only mode would add seconds to every file.
#include <fmt/format-inl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <string>

template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl(locale_ref);
template char fmt::detail::decimal_point_impl(locale_ref);

namespace keel::log {
namespace {

std::atomic<bool> writes_json = false;
thread_local std::string_view current_request;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("keel", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%H:%M:%S.%e %l: %v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  switch (level) {
    case Level::debug: return spdlog::level::debug;
    case Level::info: return spdlog::level::info;
    case Level::warning: return spdlog::level::warn;
    case Level::error: break;
  }
  return spdlog::level::err;
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// What follows the time and the level.
std::string rest_of_line(std::string_view message) {
  if (!writes_json) {
    return current_request.empty() ? std::string(message)
                                   : fmt::format("[{}] {}", current_request, message);
  }
  const std::string id = current_request.empty()
                             ? ""
                             : fmt::format(R"("request_id":{},)", json_string(current_request));
  return fmt::format(R"({}"message":{})", id, json_string(message));
}

}  // namespace

void write(Level level, std::string_view message) {
  const std::string rest = rest_of_line(message);
  logger().log(to_spdlog(level), spdlog::string_view_t(rest.data(), rest.size()));
}

void use_json() {
  logger().set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                       spdlog::pattern_time_type::utc);
  writes_json = true;
}

RequestScope::RequestScope(std::string_view id) : outer_(std::exchange(current_request, id)) {}
RequestScope::~RequestScope() { current_request = outer_; }

void set_level(Level lowest) { logger().set_level(to_spdlog(lowest)); }

}  // namespace keel::log
