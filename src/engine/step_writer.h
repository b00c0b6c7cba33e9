#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "engine/sequence.h"
#include "ops/sample.h"
#include "ops/shortlist.h"

namespace keel::engine {

// How much of each thing a step holds. Its outputs are the draws and then the scored prompt rows.
struct StepCounts {
  int rows = 0;
  int segments = 0;
  int draws = 0;
  int scored = 0;
  bool axes = false;
  int candidates = 0;

  int outputs() const { return draws + scored; }
  // Of its arrays, with this many adjustments and entries in page lists.
  std::size_t bytes(std::size_t adjustments, std::size_t pages) const;
};

// A step's arrays within one buffer. Their places follow from the counts alone, as a graph needs.
struct StepArrays {
  StepArrays(std::byte* base, const StepCounts& counts);

  // Without the first `rows` rows, where each has a segment and a draw.
  StepArrays after(int rows) const;

  Token* tokens;
  std::int32_t* positions;
  std::int32_t* axis_positions;  // null unless the model wants them
  std::int32_t* row_segments;
  ops::Segment* segments;
  ops::SampleRow* sample_rows;
  ops::ShortlistRow* shortlist_rows;  // for each draw
  std::int32_t* sources;              // for each output, its row
  std::int32_t* top_counts;           // for each output; negative if no logprobs are wanted
  Token* targets;                     // for each scored row
  // These two vary in length, so both start here, and offsets put the pages after the adjustments.
  ops::Adjustment* adjustments;
  PageId* pages;
};

// Fills the arrays in the host's copy, one piece of work after another.
class StepWriter {
 public:
  StepWriter(const StepArrays& arrays, const StepCounts& counts, int adjustments);

  void add(const Work& work);
  // Adds rows, segments and draws that mean nothing, until there are `size` of each.
  void pad(int size);

  // A draft head's passes are steps of their own, end to end. After the first, this starts the
  // next, and add_next_guess() moves each row of the one before on by a position.
  void start_pass();
  void add_next_guess(const Sequence& sequence);

  // That were added to page lists.
  int pages() const { return pages_; }

 private:
  // What stands between a row's logits and its tokens.
  struct Narrowing {
    int first_adjustment = 0;
    int adjustments = 0;
    ops::AllowedTokens allowed = ops::kAllTokens;
  };

  Narrowing add_narrowing(const Sequence& sequence, int drafts);
  void add_output(int output, int row, std::optional<int> logprobs) const;
  void add_draw(const Sequence& sequence, int choice, int position, int row,
                const Narrowing& narrowing);
  void add_shortlist(const Work& work, int row, const Narrowing& narrowing);
  void add_draws(const Work& work);
  void add_scored(const Work& work);
  void add_rows(const Work& work);
  void add_row(Token token, int position, int segment, const History* history);
  ops::PageList add_pages(std::span<const PageId> pages, int tokens);
  ops::PageList add_source_pages(const Sequence& sequence);

  StepArrays arrays_;
  StepCounts done_;
  int first_scored_;
  int first_page_;
  int pass_rows_ = 0;
  int adjustments_ = 0;
  int pages_ = 0;
  ops::PageList last_source_;
};

}  // namespace keel::engine
