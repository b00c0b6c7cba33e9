#pragma once

#include <map>
#include <span>
#include <vector>

// Decides how many drafts pay. Both estimates here grow hopeful about what they have not seen for a
// while, so drafting is tried again now and then, and the more seldom the more it would lose.
namespace keel::engine {

// The chance that a sequence's next draft is accepted, if those before it were.
class Acceptance {
 public:
  // Call it for every step, with drafts or not.
  void observe(int drafted, int accepted);
  double chance() const { return (hits_ + 1) / (hits_ + misses_ + 1); }

 private:
  double hits_ = 0;
  double misses_ = 0;
};

// The seconds that something takes for a number of rows, learnt from its recent runs.
class CostCurve {
 public:
  static constexpr int kStepsRemembered = 256;

  void observe(int rows, double seconds);
  // Call it for every step.
  void age();
  // 0 if nothing is known.
  double at(int rows) const;

 private:
  struct Point {
    double seconds;
    int age = 0;
  };

  std::map<int, Point> points_;
};

struct StepCosts {
  CostCurve step;
  CostCurve guess;  // one pass of a draft head
};

// One sequence's offer.
struct Drafts {
  int most = 0;
  double chance = 0;
};

// How many of each to take, for the most tokens in a second. Each has a first row in any case.
std::vector<int> choose_drafts(std::span<const Drafts> offers, const StepCosts& costs);

}  // namespace keel::engine
