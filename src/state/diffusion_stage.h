#pragma once

#include "state/stage.h"

namespace keel {

// Carries noise along a model's flow by Euler's method, a step in each pass. The requests of a pass
// may be at different times. A packet is the condition.
class DiffusionStage : public Stage {
 public:
  bool admit(const Conditioning& conditioning, const Packet& packet,
             std::unique_ptr<Memory>& memory) final;
  void run(std::span<Work> pass) final;

 protected:
  // One packet's way from noise to its result. It ends with the last step.
  struct Path {
    virtual ~Path() = default;

    std::vector<float> times;  // from that of the noise to that of the result
    int rows = 0;
    // If there is a number, every step gives a packet. So many, evenly spread, have the result
    // that their velocity points to.
    std::optional<int> previews;
  };

  struct Point {
    const Work& work;
    const Path& path;
    int step;
    std::span<const float> values;
  };

  explicit DiffusionStage(int columns) : columns_(columns) {}

  // Null if it has to wait for room.
  virtual std::unique_ptr<Path> plan(const Conditioning& conditioning, const Packet& packet) = 0;
  // Of each point's values in turn.
  virtual std::vector<float> velocities(std::span<const Point> points) = 0;

 private:
  struct Walk;

  void advance(Work& work, std::span<const float> velocity) const;

  int columns_;
};

}  // namespace keel
