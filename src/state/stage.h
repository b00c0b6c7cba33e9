#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace keel {

// All that shapes a request's result beside its packets. Every stage sees its request's own.
struct Conditioning {
  std::uint64_t seed = 0;
  int voice = 0;
  float speed = 1;
};

// A piece of a request on its way between stages, in host memory.
struct Packet {
  int number = 0;  // among those that the request put in
  int rows = 0;
  std::vector<std::int32_t> codes;  // each of these two has whole rows, or none
  std::vector<float> values;
  int rows_before = 0;  // these two count rows that are only context
  int rows_after = 0;
};

// One part of a model that runs in stages. It takes packets of several requests in one pass, and
// what it makes of each must not depend on the others.
class Stage {
 public:
  struct Work {
    const Conditioning* conditioning;
    Packet input;
    std::vector<Packet> outputs;
    std::string error;  // ends this request alone
  };

  virtual ~Stage() = default;

  // Of all the inputs of a pass. No single packet has more.
  virtual int max_rows() const = 0;
  // The device is idle when this returns.
  virtual void run(std::span<Work> pass) = 0;
};

}  // namespace keel
