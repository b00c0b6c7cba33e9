#include "server/access.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "server/errors.h"

namespace keel {
namespace {

// Takes a time that does not depend on where the two differ.
bool same_secret(std::string_view offered, std::string_view secret) {
  std::size_t difference = offered.size() ^ secret.size();
  for (std::size_t i = 0; i < offered.size(); ++i) {
    difference |= static_cast<unsigned char>(offered[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

bool same_in_any_case(std::string_view one, std::string_view other) {
  const auto lower = [](unsigned char byte) { return std::tolower(byte); };
  return std::ranges::equal(one, other, {}, lower, lower);
}

std::string_view bearer_of(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  const bool is_bearer = same_in_any_case(authorization.substr(0, kScheme.size()), kScheme);
  return is_bearer ? authorization.substr(kScheme.size()) : "";
}

bool names_loopback(const std::string& host, std::string_view own_name) {
  const std::size_t port = host.find(':', host.starts_with('[') ? host.find(']') : 0);
  const std::string name = host.substr(0, port);
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  return name == "[::1]" || same_in_any_case(name, "localhost") || same_in_any_case(name, own_name);
}

bool allows_origin(const std::vector<std::string>& origins, const std::string& origin) {
  return !origin.empty() && std::ranges::any_of(origins, [&](const std::string& allowed) {
    return allowed == "*" || same_in_any_case(allowed, origin);
  });
}

}  // namespace

void Access::check_key(const http::Request& request) const {
  const std::string_view offered = bearer_of(request.authorization);
  const auto fits = [&](const std::string& key) {
    return same_secret(offered, key) || same_secret(request.api_key, key);
  };
  if (keys.empty() || std::ranges::any_of(keys, fits)) return;
  throw ApiError(401, "the API key is missing or wrong: send \"Authorization: Bearer KEY\"", "",
                 "invalid_api_key");
}

void Access::check_site(const http::Request& request) const {
  if (!loopback_name) return;
  // A browser always names a host.
  if (!request.host.empty() && !names_loopback(request.host, *loopback_name)) {
    throw ApiError(403,
                   "this server listens on loopback, so the Host header must be localhost or a "
                   "loopback address: have the proxy set it, or choose another --host");
  }
  check_origin(request);
}

void Access::check_origin(const http::Request& request) const {
  if (request.origin.empty() || allows_origin(origins, request.origin)) return;
  if (same_in_any_case(request.origin, "http://" + request.host)) return;
  if (!loopback_name && same_in_any_case(request.origin, "https://" + request.host)) return;
  throw ApiError(403, "the Origin header names another site: allow it with --allowed-origins");
}

bool Access::is_preflight(const http::Request& request) const {
  return request.method == "OPTIONS" && allows_origin(origins, request.origin);
}

std::string Access::cors_fields(const http::Request& request) const {
  if (origins.empty()) return "";
  std::string fields = "Vary: Origin\r\n";
  if (!allows_origin(origins, request.origin)) return fields;
  fields += fmt::format("Access-Control-Allow-Origin: {}\r\n", request.origin);
  if (!is_preflight(request)) {
    return fields + "Access-Control-Expose-Headers: X-Request-Id, Retry-After\r\n";
  }
  return fields + fmt::format(
                      "Access-Control-Allow-Methods: GET, POST, DELETE\r\n"
                      "Access-Control-Allow-Headers: {}\r\nAccess-Control-Max-Age: 600\r\n",
                      request.asked_headers);
}

}  // namespace keel
