#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace keel::hub {

struct HttpRequest {
  std::string url;
  std::optional<std::string> token;  // Never follows a redirect to another server.
  std::uint64_t from = 0;            // Asks for the bytes from here on.
  bool headers_only = false;
};

struct HttpResponse {
  enum class Failure { none, unreachable, interrupted, fatal };

  Failure failure = Failure::none;
  std::string reason;
  long status = 0;
  std::map<std::string, std::string> headers;  // Under lower-case names.

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// Receives the body of a successful response, with each part's offset in the whole resource.
using BodySink = FunctionRef<void(std::uint64_t offset, std::string_view bytes)>;

class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // One attempt, following redirects. Throws only what `sink` throws.
  virtual HttpResponse get(const HttpRequest& request, BodySink sink) = 0;
};

// Null in a build without libcurl.
std::unique_ptr<HttpClient> make_http_client(std::chrono::seconds stall_limit);

}  // namespace keel::hub
