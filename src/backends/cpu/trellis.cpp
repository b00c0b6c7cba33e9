#include <array>
#include <atomic>
#include <optional>

#include "backends/cpu/trellis_part.h"

// One pass rotates the picks' inputs for every part of a set, and the next multiplies each weight's
// panels by all of them. The thread that completes a band rotates its sums back. Experts that add
// to one row take turns in a third pass.
namespace keel::cpu {
namespace {

using ops::Trellis;
using ops::TrellisSet;

int picks_at_once(const TrellisSet::Spec& spec, int rows) {
  for (const Trellis::Spec& part : spec.parts) rows = std::min(rows, Trellis::rows_at_once(part));
  return rows * spec.parts[0].choices;
}

class TrellisProducts {
 public:
  TrellisProducts(Machine machine, const TrellisSet::Spec& spec, const TrellisSet::Args& args,
                  int room, Carver& carver)
      : pool_(machine.pool),
        first_(spec.parts[0]),
        args_(args.parts[0]),
        is_gated_(TrellisSet::is_gated(spec.parts)),
        round_{{std::max(first_.experts, 1), room, room, carver},
               carver.take<TrellisRound::Worker>(pool_.size()),
               room} {
    const int columns = first_.weight.columns;
    for (int worker = 0; worker < pool_.size(); ++worker) {
      const TrellisRound::Worker own{
          carver.take<float>(columns),
          carver.take<std::byte>(std::size_t{ShortProducts::kPreparedBytes} * columns /
                                 kTrellisBlock)};
      if (round_.workers != nullptr) round_.workers[worker] = own;
    }
    for (const Trellis::Spec& part : spec.parts) {
      parts_.at(count_).emplace(machine.routines, part, args.parts.at(count_), round_, carver);
      bands_ += parts_.at(count_++)->panels() / kTrellisBandPanels;
    }
    panels_done_ = carver.take<int>(std::size_t{1} * room * bands_);
  }

  void run() {
    const int all = args_.output.rows * first_.picks_in_output();
    for (round_.first_pick = 0; round_.first_pick < all; round_.first_pick += round_.room) {
      const int picks = std::min(round_.room, all - round_.first_pick);
      round_.places.sort(
          picks,
          [&](int pick) { return Trellis::weight_of(first_, args_, round_.first_pick + pick); },
          [](int rows) { return std::min(rows, Trellis::kMostRowsAtOnce); });
      rotate_inputs();
      multiply();
      if (first_.picks_in_output() > 1) add_choices(picks);
    }
  }

 private:
  // Calls body(part, start, index, worker) for each index below count(part), in one pass. `start`
  // is the sum of the earlier parts' counts.
  template <class Count, class Body>
  void for_parts(int grain, const Count& count, const Body& body) const {
    std::array<int, TrellisSet::kMostParts + 1> starts{};
    for (int i = 0; i < count_; ++i) starts.at(i + 1) = starts.at(i) + count(*parts_.at(i));
    for_each_in_runs(pool_, starts.at(count_), grain, [&](int index, int worker) {
      int i = 0;
      while (index >= starts.at(i + 1)) ++i;
      body(*parts_.at(i), starts.at(i), index - starts.at(i), worker);
    });
  }

  void rotate_inputs() const {
    for_parts(
        rows_worth_a_thread(16 * parts_[0]->run_columns()),
        [&](const TrellisPart& part) { return round_.places.count() * part.runs(); },
        [](const TrellisPart& part, int, int index, int worker) {
          part.rotate_run(index / part.runs(), index % part.runs(), worker);
        });
  }

  void multiply() const {
    const int blocks = round_.places.block_count();
    std::fill_n(panels_done_, blocks * bands_, 0);
    for (int worker = 0; worker < pool_.size(); ++worker)
      round_.workers[worker].prepared_from = nullptr;
    for_parts(
        1, [&](const TrellisPart& part) { return blocks * part.panels(); },
        [&](const TrellisPart& part, int start, int index, int worker) {
          const Places::Block& block = round_.places.block(index / part.panels());
          const int panel = index % part.panels();
          part.multiply_panel(block, panel, worker);
          // A gate's band and the one that it multiplies are counted as one.
          const int band = (is_gated_ ? index : start + index) / kTrellisBandPanels;
          if (++std::atomic_ref(panels_done_[band]) < (is_gated_ ? 2 : 1) * kTrellisBandPanels)
            return;
          if (is_gated_) parts_[0]->finish_band(block, panel / kTrellisBandPanels);
          (is_gated_ ? *parts_[1] : part).finish_band(block, panel / kTrellisBandPanels);
        });
  }

  void add_choices(int picks) const {
    const int each = first_.picks_in_output();
    for_parts(
        rows_worth_a_thread(each * first_.outputs),
        [&](const TrellisPart&) { return picks / each; },
        [&](const TrellisPart& part, int, int row, int) {
          for (int pick = row * each; pick < (row + 1) * each; ++pick) {
            if (const int place = round_.places.of(pick); place != Places::kNone)
              part.write(place, 0, part.outputs());
          }
        });
  }

  ThreadPool& pool_;
  const Trellis::Spec& first_;  // these two say what the parts' picks are
  const Trellis::Args& args_;
  bool is_gated_;
  TrellisRound round_;
  std::array<std::optional<TrellisPart>, TrellisSet::kMostParts> parts_;
  int count_ = 0;
  int bands_ = 0;     // of all parts
  int* panels_done_;  // for each band of each block
};

}  // namespace

ops::Kernel<TrellisSet> trellis_kernel(Machine machine) {
  return {.run =
              [machine](const TrellisSet::Spec& spec, const TrellisSet::Args& args, void* scratch) {
                Carver carver(scratch);
                const int room = picks_at_once(spec, Trellis::batch_rows(args.parts[0]));
                TrellisProducts(machine, spec, args, room, carver).run();
              },
          .scratch_bytes =
              [machine](const TrellisSet::Spec& spec, int max_rows) {
                Carver carver;
                const TrellisSet::Args none{};
                const TrellisProducts products(machine, spec, none, picks_at_once(spec, max_rows),
                                               carver);
                return carver.used();
              }};
}

}  // namespace keel::cpu
