#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http.h"

namespace keel {

// Who may ask.
struct Access {
  // Throws a 401.
  void check_key(const http::Request& request) const;
  // Throws a 403. Any web page can have a browser send requests to a loopback server, under the
  // page's own origin or under a name that it has pointed at 127.0.0.1.
  void check_site(const http::Request& request) const;

  // Throws a 403. A browser lets any page open a WebSocket, wherever the server listens.
  void check_origin(const http::Request& request) const;

  // Whether it is a browser's question, from an origin that is allowed. Those carry no key.
  bool is_preflight(const http::Request& request) const;
  // The header lines that let a page from an allowed origin read the reply.
  std::string cors_fields(const http::Request& request) const;

  std::vector<std::string> keys;             // with none, anyone may ask
  std::vector<std::string> origins;          // "*" stands for any
  std::optional<std::string> loopback_name;  // what --host said, if only this machine can connect
};

}  // namespace keel
