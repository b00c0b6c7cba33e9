#pragma once

#include "state/stage.h"

namespace keel {

// Carries noise along a model's flow by Euler's method, a step in each pass. The requests of a pass
// may be at different times. A packet is the condition, and its output has as many rows.
class DiffusionStage : public Stage {
 public:
  bool admit(const Conditioning& conditioning, const Packet& packet,
             std::unique_ptr<Memory>& memory) final;
  void run(std::span<Work> pass) final;

 protected:
  struct Point {
    const Work& work;
    float time;
    std::span<const float> values;
  };

  explicit DiffusionStage(int columns) : columns_(columns) {}

  // From the time of the noise to that of the result.
  virtual std::vector<float> times(const Conditioning& conditioning,
                                   const Packet& packet) const = 0;
  // Of each point's values in turn.
  virtual std::vector<float> velocities(std::span<const Point> points) = 0;

 private:
  struct Path;

  int columns_;
};

}  // namespace keel
