#pragma once

#include <span>
#include <string>

#include "server/metrics/tally.h"

namespace keel {

// One model at one moment.
struct Reading {
  std::string name;
  bool loaded = false;
  long running = 0;
  long waiting = 0;
  double cache_share = 0;  // of the pages, that requests hold
  Tally tally;
};

// Prometheus' text format, with vLLM's names and labels.
std::string expose(std::span<const Reading> models);

}  // namespace keel
