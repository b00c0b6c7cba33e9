#include "server/text/generation.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <random>
#include <utility>

#include "base/error.h"
#include "server/served_model.h"

namespace keel {
namespace {

// Each choice repeats its prompt's logprobs, so a small request could ask for gigabytes.
void limit_repeats(const Request& request, std::int64_t prompt_tokens) {
  constexpr std::int64_t kMostRepeats = 1 << 20;
  if (!request.prompt_logprobs) return;
  if (prompt_tokens * (request.choices - 1) * (*request.prompt_logprobs + 1) > kMostRepeats) {
    refuse("n", "n of {} would repeat more than {} of the prompt's logprobs", request.choices,
           kMostRepeats);
  }
}

Source source_of(std::span<const Token> tokens) {
  const std::span<const std::byte> bytes = std::as_bytes(tokens);
  return {static_cast<int>(tokens.size()),
          std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end())};
}

}  // namespace

std::uint64_t random_bits() {
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

template <class Work>
void Generation::post(Work work) {
  model_.text_thread.post([self = shared_from_this(), work = std::move(work)]() mutable {
    if (!self->sink_) return;
    try {
      work(*self);
    } catch (const std::exception& error) {
      self->end(Outcome::failed, error.what());
    }
  });
}

class Generation::Relay final : public RequestSink {
 public:
  Relay(std::shared_ptr<Generation> generation, int prompt)
      : generation_(std::move(generation)), prompt_(prompt) {}

  void on_prompt(PromptDone event) override { forward(&Generation::on_prompt, std::move(event)); }
  void on_token(TokenDone event) override { forward(&Generation::on_token, std::move(event)); }
  void on_failure(const std::string& message) override {
    generation_->post([message](Generation& self) { self.end(Outcome::failed, message); });
  }

 private:
  template <class Event>
  void forward(void (Generation::*receive)(int, Event), Event event) {
    generation_->post([receive, prompt = prompt_, event = std::move(event)](
                          Generation& self) mutable { (self.*receive)(prompt, std::move(event)); });
  }

  std::shared_ptr<Generation> generation_;
  int prompt_;
};

Generation::Generation(ServedModel& model, TextRequest request, Arrival arrival)
    : arrival_(std::move(arrival)),
      model_(model),
      request_(std::move(request)),
      meter_(*model.metrics, request_, arrival_.time) {
  for (const Prompt& prompt : request_.prompts) {
    const Request asked = engine_request(prompt);
    model.engine->check(asked);
    usage_.prompt_tokens += static_cast<int>(prompt.tokens.size());
    limit_repeats(asked, usage_.prompt_tokens);
    for (int i = 0; i < request_.each.choices; ++i) {
      choices_.emplace_back(*model.tokenizer, request_, static_cast<int>(choices_.size()),
                            asked.max_tokens);
    }
  }
}

Request Generation::engine_request(const Prompt& prompt) const {
  Request request = request_.each;
  request.prompt = request_.decoder_start ? std::vector{*request_.decoder_start} : prompt.tokens;
  if (request_.decoder_start) request.source = source_of(prompt.tokens);
  request.choices = std::max(request.choices, request_.least_beams);
  request.media = prompt.media;
  request.sampling.seed = request_.seed ? *request_.seed : random_bits();
  // With too little room, asking for the least makes the engine say so.
  const int least = std::max(request.min_tokens, 1);
  const int room = model_.engine->max_model_len() - static_cast<int>(request.prompt.size());
  request.max_tokens =
      request_.max_tokens.value_or(std::max(least, std::min(room, request_.default_max_tokens)));
  if (request.min_tokens == 0) {
    request.min_tokens = std::min(request_.default_min_tokens, request.max_tokens);
  }
  if (request_.echo) request.prompt_logprobs = std::max(request.prompt_logprobs, request.logprobs);
  return request;
}

void Generation::start(std::unique_ptr<TextSink> sink) {
  sink_ = std::move(sink);
  post([](Generation& self) { self.submit(); });
}

void Generation::cancel() {
  post([](Generation& self) { self.end(Outcome::cancelled); });
}

// Not by way of the text thread, where it would wait behind the tokens that it is to stop.
void Generation::hold(bool held) const {
  for (const RequestId id : ids_) model_.engine->hold(id, held);
}

void Generation::submit() {
  meter_.on_submit();
  for (const Prompt& prompt : request_.prompts) {
    auto relay = std::make_shared<Relay>(shared_from_this(), static_cast<int>(ids_.size()));
    ids_.push_back(model_.engine->submit(engine_request(prompt), std::move(relay)));
  }
}

void Generation::on_prompt(int prompt, PromptDone event) {
  require(std::ranges::none_of(event.logprobs,
                               [](const Logprobs& score) { return std::isnan(score.logprob); }),
          "the model's logits for the prompt are not numbers");
  usage_.cached_tokens += event.cached_tokens;
  meter_.on_prompt(prompt, event);
  if (request_.each.hands_over) sink_->on_media_rows(event.media_rows);
  for (int i = 0; i < request_.each.choices; ++i) {
    Piece piece = choices_[prompt * request_.each.choices + i].begin(event.logprobs);
    if (request_.echo || piece.finish) deliver(std::move(piece));
  }
  if (request_.each.prompt_logprobs) sink_->on_prompt_logprobs(prompt, std::move(event.logprobs));
  if (finished_ == choices_.size()) end(Outcome::complete);
}

void Generation::on_token(int prompt, TokenDone event) {
  const int number = event.choice;
  if (number >= request_.each.choices) return;  // one of a wider search's worse beams
  Choice& choice = choices_[prompt * request_.each.choices + number];
  // The engine runs on for a moment after a stop string.
  if (choice.finished()) return;
  const bool engine_finished = event.finish.has_value();
  const bool was_thinking = choice.thinking();
  Piece piece = choice.push(std::move(event));
  if (was_thinking || choice.thinking()) ++usage_.reasoning_tokens;
  if (piece.finish && !engine_finished) model_.engine->cancel(ids_[prompt], number);
  ++usage_.completion_tokens;
  meter_.on_token(piece.index);
  deliver(std::move(piece));
  if (finished_ == choices_.size()) end(Outcome::complete);
}

void Generation::deliver(Piece piece) {
  if (piece.finish) {
    ++finished_;
    meter_.on_finish(piece.index, *piece.finish);
  }
  sink_->on_piece(std::move(piece), usage_);
}

void Generation::end(Outcome outcome, const std::string& error) {
  if (!sink_) return;
  if (outcome != Outcome::complete) {
    for (const RequestId id : ids_) model_.engine->cancel(id);
    meter_.on_cut(outcome == Outcome::failed ? Ending::error : Ending::abort);
  }
  std::exchange(sink_, nullptr)->on_end(outcome, usage_, error);
}

}  // namespace keel
