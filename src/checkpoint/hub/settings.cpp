#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"

namespace keel::hub {
namespace {

namespace fs = std::filesystem;

bool is_set_on(const char* name) {
  const std::string value = ascii_lower(environment(name).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path user_home() {
  if (const auto home = environment("HOME")) return *home;
  const passwd* user = ::getpwuid(::getuid());
  require(user != nullptr, "there is no home folder for the model cache; set HF_HOME");
  return user->pw_dir;
}

std::optional<fs::path> path_in(const char* name) {
  const auto value = environment(name);
  if (value && value->starts_with("~/")) return user_home() / value->substr(2);
  return value;
}

fs::path hub_home() {
  if (const auto home = path_in("HF_HOME")) return *home;
  const auto caches = path_in("XDG_CACHE_HOME");
  return (caches ? *caches : user_home() / ".cache") / "huggingface";
}

std::string stored_token() {
  const auto named = path_in("HF_TOKEN_PATH");
  const fs::path path = named ? *named : hub_home() / "token";
  return ::access(path.c_str(), R_OK) == 0 ? read_file(path) : "";
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

fs::path cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto folder = path_in(name)) return *folder;
  }
  return hub_home() / "hub";
}

std::string endpoint() {
  std::string url = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::optional<std::string> access_token() {
  if (is_set_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return std::nullopt;
  const auto given = environment("HF_TOKEN");
  std::string token = given ? *given : stored_token();
  std::erase_if(token, [](unsigned char byte) { return byte <= ' '; });
  return token.empty() ? std::nullopt : std::optional(token);
}

bool is_offline() { return is_set_on("HF_HUB_OFFLINE") || is_set_on("TRANSFORMERS_OFFLINE"); }

std::chrono::seconds stall_limit() {
  const std::string value = environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("30");
  char* end = nullptr;
  const long seconds = std::strtol(value.c_str(), &end, 10);
  require(*end == '\0' && seconds > 0, "HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds");
  return std::chrono::seconds(std::min(seconds, 86'400L));
}

}  // namespace keel::hub
