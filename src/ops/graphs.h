#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/rounding.h"
#include "ops/plan.h"

namespace keel::ops {

// Records each size of step when it is first needed, and replays it from then on.
class Graphs {
 public:
  Graphs(const Plan& plan, int most_rows, bool wanted)
      : plan_(plan), most_rows_(wanted && plan.backend().device().has_graphs() ? most_rows : 0) {}

  // The rows of the graph that can run this many, or 0.
  int size_for(int rows) const {
    if (rows > most_rows_ || plan_.profiling()) return 0;
    return rows <= kBucketRows ? rows : std::min(round_up(rows, kBucketRows), most_rows_);
  }

  // All that `work` queues must follow from the size and the caller's `variant`.
  void replay(int size, int variant, FunctionRef<void()> work) {
    std::unique_ptr<Graph>& graph = graphs_[{size, variant}];
    if (!graph) graph = plan_.backend().device().capture(work);
    graph->launch();
  }

  std::size_t recorded() const { return graphs_.size(); }

 private:
  // There is a size for each row count up to this, and for its multiples beyond.
  static constexpr int kBucketRows = 8;

  const Plan& plan_;
  int most_rows_;
  std::map<std::pair<int, int>, std::unique_ptr<Graph>> graphs_;
};

}  // namespace keel::ops
