#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "models/registry.h"
#include "support/backends.h"

namespace keel::test {

// A model with random weights, as one device serves it.
struct Subject {
  Target target;
  std::string config;  // the text of config.json
  ModelOptions options;
  std::function<void(ops::Backend&)> tamper = [](ops::Backend&) {};
};

bool is_present(Target target);

struct LoadedSubject {
  LoadedSubject(const Subject& subject, int threads, int max_rows);

  ThreadPool pool;
  std::unique_ptr<ops::Backend> backend;
  ops::Plan plan;
  std::unique_ptr<Decoder> decoder;
};

}  // namespace keel::test
