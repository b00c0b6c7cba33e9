#pragma once

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/places.h"

namespace keel::cpu {

// What the parts of a TrellisSet share: the picks in hand, and what each thread keeps.
struct TrellisRound {
  // A thread prepares a lone row for itself, since that takes less time than fetching another's.
  struct alignas(64) Worker {
    float* rotated;  // room for a row
    std::byte* prepared;
    const ShortBlock* prepared_from;
  };

  Places places;
  Worker* workers;
  int room;  // in picks
  int first_pick = 0;
};

// The steps of one EXL3 product, which each run on one thread.
class TrellisPart {
 public:
  TrellisPart(const Routines& routines, const ops::Trellis::Spec& spec,
              const ops::Trellis::Args& args, const TrellisRound& round, Carver& carver);

  int outputs() const { return spec_.outputs; }
  int panels() const { return spec_.weight.rows / kTrellisPanelRows; }
  int run_columns() const;
  // A pick's input is rotated in so many runs.
  int runs() const { return ceil_div(spec_.weight.columns, run_columns()); }

  void rotate_run(int place, int run, int worker) const;
  void multiply_panel(const Places::Block& block, int panel, int worker) const;
  // Rotates a band's sums back, and writes them unless several picks add to one row.
  void finish_band(const Places::Block& block, int band) const;
  void write(int place, int first, int count) const;

 private:
  float* floats_of(const Places::Block& block) const {
    return floats_ + std::ptrdiff_t{block.first} * spec_.weight.columns;
  }

  ShortBlock* shorts_of(const Places::Block& block) const {
    return shorts_ + std::ptrdiff_t{block.first} * (spec_.weight.columns / kTrellisBlock);
  }

  float* sums_of(int place) const { return sums_ + std::ptrdiff_t{place} * spec_.weight.rows; }
  int pick_at(int place) const { return round_.first_pick + round_.places.pick_at(place); }

  const Routines& routines_;
  const ops::Trellis::Spec& spec_;
  const ops::Trellis::Args& args_;
  const TrellisRound& round_;
  const ShortProducts* products_;  // null if the inputs stay floats
  float* floats_;
  ShortBlock* shorts_;
  float* sums_;
};

}  // namespace keel::cpu
