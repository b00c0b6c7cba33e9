#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/core.h"

namespace keel::test {

// All of a request's output that must never vary, with logprobs as their bits.
struct Transcript {
  struct Choice {
    std::vector<Token> tokens;
    std::vector<std::int32_t> logprobs;
    std::optional<Finish> finish;

    bool operator==(const Choice&) const = default;
  };

  std::vector<std::int32_t> prompt_logprobs;
  std::map<int, Choice> choices;
  std::string failure;
  std::vector<float> alignment;

  bool operator==(const Transcript&) const = default;

  void add(const Logprobs& of_prompt_token) { append(prompt_logprobs, of_prompt_token); }

  void add(const TokenDone& event) {
    Choice& choice = choices[event.choice];
    require(!choice.finish, "choice {} went on after its end", event.choice);
    choice.tokens.push_back(event.token);
    if (event.logprobs) append(choice.logprobs, *event.logprobs);
    choice.finish = event.finish;
  }

  friend std::ostream& operator<<(std::ostream& out, const Transcript& transcript) {
    out << transcript.failure << " prompt #" << digest(transcript.prompt_logprobs);
    if (!transcript.alignment.empty()) out << " alignment #" << digest(transcript.alignment);
    for (const auto& [index, choice] : transcript.choices) {
      out << "; choice " << index << " #" << digest(choice.logprobs) << ":";
      for (const Token token : choice.tokens) out << " " << token;
    }
    return out;
  }

 private:
  static void append(std::vector<std::int32_t>& bits, const Logprobs& logprobs) {
    bits.insert(bits.end(), {std::bit_cast<std::int32_t>(logprobs.logprob), logprobs.rank});
    for (const auto [token, logprob] : logprobs.top) {
      bits.insert(bits.end(), {token, std::bit_cast<std::int32_t>(logprob)});
    }
  }

  template <class Word>
  static std::uint32_t digest(const std::vector<Word>& bits) {
    std::uint32_t sum = 0;
    for (const Word word : bits) sum = sum * 31 + std::bit_cast<std::uint32_t>(word);
    return sum;
  }
};

// Throws if events come in an order that the sink's contract forbids.
class Recorder : public RequestSink {
 public:
  void on_prompt(PromptDone event) override {
    require(!cached_tokens && transcript.failure.empty(), "a prompt event came out of turn");
    cached_tokens = event.cached_tokens;
    transcript.alignment = std::move(event.alignment);
    for (const Logprobs& logprobs : event.logprobs) transcript.add(logprobs);
  }

  void on_token(TokenDone event) override {
    require(cached_tokens && transcript.failure.empty(), "a token came out of turn");
    transcript.add(event);
  }

  void on_failure(const std::string& message) override {
    require(transcript.failure.empty(), "a request failed twice");
    transcript.failure = message;
  }

  Transcript transcript;
  std::optional<int> cached_tokens;
};

// Steps an engine's core on the test's own thread, so that every batch is reproducible.
class Driver {
 public:
  Driver(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options)
      : core(decoder, plan, options, [this] { return clock(); }) {}

  RequestId add(const Request& request) {
    const RequestId id{recorders_.size()};
    recorders_.push_back(std::make_shared<Recorder>());
    core.add(std::make_unique<engine::Sequence>(id, request, recorders_.back()));
    return id;
  }

  void step() {
    core.step(stall_budget);
    core.audit();
    ++steps;
  }

  void finish() {
    while (!core.idle()) step();
    require(core.pages_in_use() == 0, "{} pages were never given back", core.pages_in_use());
  }

  const Recorder& run(const Request& request) {
    const RequestId id = add(request);
    finish();
    return (*this)[id];
  }

  const Recorder& operator[](RequestId id) const {
    return *recorders_[static_cast<std::size_t>(id)];
  }

  std::function<double()> clock = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double stall_budget = 0;
  engine::Core core;
  int steps = 0;

 private:
  std::vector<std::shared_ptr<Recorder>> recorders_;
};

}  // namespace keel::test
