#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/function_ref.h"
#include "server/http.h"
#include "server/http_wire.h"

namespace keel::http {

// Also bounds a chunk's header, and what is read ahead while a reply is under way.
inline constexpr std::size_t kHeaderLimit = std::size_t{64} << 10;

// Makes one request of bytes as they arrive. It keeps Beast, which is slow to compile, to one file.
class RequestReader {
 public:
  // Is told of the header, and says whether the body is a form. The framing does not yet let the
  // connection be kept, since a body that is refused goes unread.
  using OnHeader = FunctionRef<bool(Request& head, Framing framing)>;

  // `options` must outlive it.
  explicit RequestReader(const Options& options);
  ~RequestReader();

  // Takes the request's bytes from the front of `inbox`, and is true once it has all. Throws an
  // ApiError for bytes that are no request, or too long a one.
  bool take(std::string& inbox, OnHeader on_header);

  bool has_header() const;
  // These two once it has.
  bool expects_continue() const;
  bool keeps_alive() const;

  Request finish();

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace keel::http
