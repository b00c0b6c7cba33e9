#pragma once

#include <gmock/gmock.h>

#include "base/log.h"
#include "engine/toy_decoder.h"

namespace keel::test {

// What one toy layer takes of a page or a slot.
inline constexpr std::size_t kColumnBytes = 256;

struct Rig {
  std::vector<StateKind> layers{StateKind::paged, StateKind::paged};
  ToyExtras extras;
  bool two_lanes = false;
  int max_rows = 64;
  EngineOptions options;
};

// An engine's core around a toy model.
struct Toy {
  explicit Toy(const Rig& rig = {})
      : backend(rig.two_lanes),
        plan(backend, rig.max_rows),
        model(plan, rig.layers, rig.extras),
        driver(model, plan, rig.options) {}

  // Runs a request, checks all that it gives, and returns its cached tokens.
  int run(const Request& request) {
    const Recorder& recorder = driver.run(request);
    EXPECT_EQ(recorder.transcript, model.expected(request));
    return recorder.cached_tokens.value_or(-1);
  }

  ToyBackend backend;
  ops::Plan plan;
  ToyDecoder model;
  Driver driver;
};

inline Request ask(std::vector<Token> prompt, int max_tokens, int choices = 1) {
  return {.prompt = std::move(prompt), .choices = choices, .max_tokens = max_tokens, .logprobs = 2};
}

class QuietTest : public testing::Test {
 protected:
  QuietTest() { log::set_level(log::Level::error); }
};

}  // namespace keel::test
