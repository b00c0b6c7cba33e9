#pragma once

#include "emulator/threads.h"

namespace keel::gpu {

inline void fence_copy_engine() {}

class PhaseBarrier {
 public:
  void init(int arrivals) {
    arrivals_ = arrivals;
    pending_ = arrivals;
    parity_ = 0;
  }

  void arrive() {
    if (--pending_ > 0) return;
    pending_ = arrivals_;
    parity_ ^= 1;
  }

  void arrive_after_copies() {
    emulator::commit_copies();
    emulator::await_copies(0);
    arrive();
  }

  void await(int parity) const {
    while (parity_ == parity) emulator::let_others_run();
  }

 private:
  int arrivals_;
  int pending_;
  int parity_;  // of the phase under way
};

}  // namespace keel::gpu
