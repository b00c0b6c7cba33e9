#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "models/registry.h"
#include "support/backends.h"

namespace keel::test {

// Of the pictures for a subject that takes them.
inline constexpr int kPictureTokens = 18;
inline constexpr int kTokenPixels = 16;  // a side
// Of the windows for a subject that takes sound.
inline constexpr int kMelBins = 80;

enum class Sources { none, texts, sound };

// A model with random weights, as one device serves it.
struct Subject {
  Target target;
  std::string config;  // the text of config.json
  ModelOptions options;
  int drafts = 0;  // in the trials of speculation; 0 leaves those out
  bool has_draft_head = false;
  Sources sources = Sources::none;
  std::function<void(ops::Backend&)> tamper = [](ops::Backend&) {};
};

bool is_present(Target target);

struct LoadedSubject {
  LoadedSubject(const Subject& subject, int threads, int max_rows);

  ThreadPool pool;
  std::unique_ptr<ops::Backend> backend;
  ops::Plan plan;
  std::unique_ptr<ops::Backend> host;  // these two are for experts that stay there
  std::optional<ops::Plan> host_plan;
  std::unique_ptr<Decoder> decoder;
};

}  // namespace keel::test
