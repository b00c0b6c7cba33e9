#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace keel::bench {

// A reply as it came off the wire. It is read afterwards, so that the client takes little from a
// server on the same cores. Times are in seconds since the first request was sent.
struct Recording {
  struct Piece {
    double time;
    std::size_t end;  // in `body`
  };

  long status = 0;
  std::string body;
  std::vector<Piece> pieces;
  double sent = 0;

  bool ended() const { return status != 0; }
  bool ok() const { return status == 200; }
};

// Requests to one URL that may overlap, all moved along by the thread that waits.
class Traffic {
 public:
  // A request may take `time_limit` seconds, or any time if that is 0.
  Traffic(const std::string& url, const std::string& api_key, double time_limit = 0);
  ~Traffic();

  // A POST of JSON, or a GET if `body` is empty. It leaves at the next wait, and its recording
  // fills from then on.
  const Recording& send(const std::string& body);

  // Each also returns when all replies have ended, or one has ended with an error, and throws if a
  // connection fails.
  void wait();
  void wait_until(FunctionRef<bool()> condition);
  void wait_for(double seconds);

  // The first reply whose status is an error, or null.
  const Recording* refusal() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// Sends one request for each of `bodies`, all at once. Returns their recordings in order, or only
// the first whose status is an error.
std::vector<Recording> exchange(const std::string& url, const std::string& api_key,
                                std::span<const std::string> bodies, double time_limit = 0);

}  // namespace keel::bench
