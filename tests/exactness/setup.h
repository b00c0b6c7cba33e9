#pragma once

#include <map>

#include "engine/transcript.h"
#include "exactness/trials.h"

namespace keel::test {

enum class Drafts { none, oracle, ngram, mtp };

// One way to serve a subject.
struct Setup {
  int threads = 2;
  int max_rows = 0;      // 0 takes any prompt whole
  bool cramped = false;  // the cache holds the longest request and no more
  bool prefix_caching = false;
  bool graphs = true;
  Drafts drafts = Drafts::none;
  std::map<int, Token> oracle;  // what it guesses
};

// Loads the subject, and lends `body` an engine that is sized for the workload.
void serve(const Subject& subject, const Workload& workload, const Setup& setup,
           FunctionRef<void(const LoadedSubject&, Driver&)> body);

}  // namespace keel::test
