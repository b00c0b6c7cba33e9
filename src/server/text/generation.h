#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/arrival.h"
#include "server/metrics/generation_meter.h"
#include "server/text/choice.h"
#include "server/text/text_request.h"

namespace keel {

struct ServedModel;

// From the system's entropy, for seeds and names.
std::uint64_t random_bits();

enum class Outcome { complete, cancelled, failed };

// Receives a generation on the model's text thread.
class TextSink {
 public:
  virtual ~TextSink() = default;
  // One for each prompt token but the first, if they were asked for.
  virtual void on_prompt_logprobs(int /*prompt*/, std::vector<Logprobs>&& /*scores*/) {}
  virtual void on_media_rows(std::span<const float> /*rows*/) {}
  // `usage` is the whole request's so far.
  virtual void on_piece(Piece piece, const Usage& usage) = 0;
  // The last call, and always made. `error` is empty unless the generation failed.
  virtual void on_end(Outcome outcome, const Usage& usage, const std::string& error) = 0;
};

// One request on its way through the engine. The engine's thread only posts events to the text
// thread, where all of this state lives.
class Generation : public std::enable_shared_from_this<Generation> {
 public:
  // Throws InvalidRequest if any of the prompts could never run.
  Generation(ServedModel& model, TextRequest request, Arrival arrival = {});

  const TextRequest& request() const { return request_; }

  // These two are safe to call from any thread. The generation keeps itself alive while it runs.
  void start(std::unique_ptr<TextSink> sink);
  void cancel();
  // Stops the tokens for a while, or lets them go on. Safe from any thread once a piece is out.
  void hold(bool held) const;

 private:
  class Relay;

  template <class Work>
  void post(Work work);
  Request engine_request(const Prompt& prompt) const;
  void submit();
  void on_prompt(int prompt, PromptDone event);
  void on_token(int prompt, TokenDone event);
  void deliver(Piece piece);
  void end(Outcome outcome, const std::string& error = "");

  Arrival arrival_;
  ServedModel& model_;
  TextRequest request_;
  GenerationMeter meter_;
  std::unique_ptr<TextSink> sink_;  // null once ended
  std::vector<RequestId> ids_;
  std::vector<Choice> choices_;
  std::size_t finished_ = 0;
  Usage usage_;
};

}  // namespace keel
