#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace keel::bench {

// A reply as it came off the wire. It is read afterwards, so that the client takes little from a
// server on the same cores. Times are in seconds since the requests were sent.
struct Recording {
  struct Piece {
    double time;
    std::size_t end;  // in `body`
  };

  long status = 0;
  std::string body;
  std::vector<Piece> pieces;

  bool ok() const { return status == 200; }
};

// Sends one request for each of `bodies`, all at once from this thread: a POST of JSON, or a GET
// for an empty one. Returns their recordings in order, or only the first whose status is an error.
// Throws if a connection fails.
std::vector<Recording> exchange(const std::string& url, const std::string& api_key,
                                std::span<const std::string> bodies);

}  // namespace keel::bench
