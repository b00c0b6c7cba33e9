#pragma once

namespace keel {

// Of steps that only decode and record no graph, from the upload or the end of the step before,
// whichever is later, to the download.
struct TimedSteps {
  long steps = 0;
  long rows = 0;
  double seconds = 0;

  void add(int step_rows, double step_seconds) {
    ++steps;
    rows += step_rows;
    seconds += step_seconds;
  }

  TimedSteps operator-(const TimedSteps& earlier) const {
    return {steps - earlier.steps, rows - earlier.rows, seconds - earlier.seconds};
  }
};

// What an engine has done since it started.
struct Counters {
  long steps = 0;
  long drafted = 0;  // these two in tokens
  long accepted = 0;
  TimedSteps plain;     // with no draft
  TimedSteps verify;    // with some
  TimedSteps drafting;  // what came before each of those; its rows are the drafts

  Counters operator-(const Counters& earlier) const {
    return {steps - earlier.steps, drafted - earlier.drafted, accepted - earlier.accepted,
            plain - earlier.plain, verify - earlier.verify,   drafting - earlier.drafting};
  }
};

// What an engine has in hand.
struct Load {
  int running = 0;  // these two count sequences
  int waiting = 0;
  int pages_in_use = 0;  // by them; the others may still hold cached prefixes
  int pages = 0;
  long preemptions = 0;  // since it started
};

}  // namespace keel
