#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"

namespace keel {

struct PictureBrief;

// All that shapes a request's result beside its packets. Every stage sees its request's own.
struct Conditioning {
  std::uint64_t seed = 0;
  int voice = 0;
  float speed = 1;
  std::optional<int> language;
  std::optional<int> most_frames;  // that a token loop makes of all the request's packets
  std::vector<float> clip;         // samples of a voice to imitate
  bool is_streamed = true;         // if not, a stage may wait for all of a part
  std::shared_ptr<const PictureBrief> brief;
};

// A piece of a request on its way between stages, in host memory.
struct Packet {
  int number = 0;  // of the part of the request that it belongs to, such as a sentence
  int rows = 0;
  std::vector<std::int32_t> codes;  // what these three hold is up to the stage that takes them
  std::vector<float> values;
  std::vector<std::int32_t> axes;
  int rows_before = 0;  // these two count rows that are only context
  int rows_after = 0;
  int most_frames = 0;  // these two bound what a token loop makes of the part
  int least_frames = 0;
  int steps = 0;                 // that a diffusion has taken
  bool is_last = true;           // of its part
  std::vector<Packet> enclosed;  // for the stage after a token loop, ahead of what that draws
};

// One part of a model that runs in stages. A pass takes a packet from each of several requests, and
// what it makes of one must not depend on the others.
//
// A one-pass stage is done with a packet then. A token loop or a diffusion takes one step, and asks
// for the packet again, so requests join and leave it between steps.
class Stage {
 public:
  // What a stage keeps of one request. It ends with the request, on the stages' thread.
  struct Memory {
    virtual ~Memory() = default;
  };

  struct Work {
    const Conditioning* conditioning;
    Packet input;
    Memory* memory = nullptr;
    std::vector<Packet> outputs;
    std::string error;     // ends this request alone
    bool goes_on = false;  // with the same input
  };

  virtual ~Stage() = default;

  // The rows_of() of a pass's inputs add up to no more than max_rows().
  virtual int max_rows() const = 0;
  virtual int rows_of(const Packet& packet) const { return packet.rows; }

  // Comes before a packet's first pass, and must be quick. False has it wait until another request
  // has given up its room. What it throws ends this request alone.
  virtual bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>&) { return true; }

  // The device is idle when this returns.
  virtual void run(std::span<Work> pass) = 0;
};

}  // namespace keel
