#pragma once

#include <array>
#include <deque>
#include <optional>

namespace keel::engine {

struct Work;

// The amounts that a step's time is made of.
struct StepShape {
  enum Part {
    step,
    decode_rows,
    decode_keys,
    prompt_pass,  // 1 if there are prompt rows
    prompt_rows,
    prompt_keys,  // summed over the rows
    scored_rows,
    source_positions,
    picture_tokens,
    kParts,
  };

  std::array<double, kParts> amounts{1};

  // With a sign of -1, takes the work out again.
  void add(const Work& work, int sign = 1);
  bool encodes() const { return amounts[source_positions] + amounts[picture_tokens] > 0; }
  bool has_prompts() const { return amounts[prompt_rows] > 0; }
};

// Learns how long steps take, as a sum of their amounts times unknown prices. It knows nothing of
// the model or the device, so it also knows how little it has seen: a shape unlike the recent ones
// gets a high estimate.
class StepCost {
 public:
  void learn(const StepShape& shape, double seconds);

  double likely_seconds(const StepShape& shape) const;
  double most_seconds(const StepShape& shape) const;

 private:
  using Vector = std::array<double, StepShape::kParts>;

  struct Sample {
    Vector amounts;
    double seconds;
  };

  // Least squares on relative errors.
  struct Fit {
    std::array<Vector, StepShape::kParts> root{};  // Cholesky's, of the normal equations
    Vector prices{};
    double noise = 0;  // relative

    Vector whitened(const Vector& amounts) const;
  };

  const Fit& fit() const;
  double bound(const Vector& amounts, int first, int end) const;

  // The newest first. Steps of decodes alone are so many that they would crowd the others out.
  std::deque<Sample> decodes_;
  std::deque<Sample> prompts_;
  mutable std::optional<Fit> fit_;
};

}  // namespace keel::engine
