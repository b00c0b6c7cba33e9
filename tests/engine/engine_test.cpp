#include "engine/engine.h"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <future>
#include <limits>
#include <thread>

#include "engine/toy_decoder.h"
#include "support/twin_backend.h"

namespace keel::test {
namespace {

using testing::HasSubstr;

class Awaited final : public Recorder {
 public:
  explicit Awaited(int choices = 1) : open_(choices) {}

  void on_token(TokenDone event) override {
    Recorder::on_token(event);
    if (after_token) after_token();
    if (event.finish && --open_ == 0) ended_.set_value();
  }

  void on_failure(const std::string& message) override {
    Recorder::on_failure(message);
    ended_.set_value();
  }

  const Transcript& wait() {
    const auto status = ended_.get_future().wait_for(std::chrono::minutes(1));
    require(status == std::future_status::ready, "the request never ended");
    return transcript;
  }

  std::function<void()> after_token;

 private:
  int open_;
  std::promise<void> ended_;
};

class EngineTest : public testing::Test {
 protected:
  static std::unique_ptr<ops::Backend> make_backend() {
    auto backend = make_twin_backend();
    add_toy_kernels(*backend, true);
    return backend;
  }

  std::shared_ptr<Awaited> submit(const Request& request) {
    auto sink = std::make_shared<Awaited>(request.choices);
    engine->submit(request, sink);
    return sink;
  }

  std::unique_ptr<ops::Backend> backend = make_backend();
  ops::Plan plan{*backend, 32};
  ToyDecoder model{plan, {StateKind::paged}};
  std::optional<Engine> engine;
};

TEST_F(EngineTest, ServesManyThreadsAtOnce) {
  engine.emplace(model, plan, EngineOptions{.max_sequences = 5});
  std::vector<std::jthread> clients(4);
  for (int client = 0; client < 4; ++client) {
    clients[client] = std::jthread([this, client] {
      for (int i = 1; i <= 8; ++i) {
        const Request request{.prompt = toy_prompt(9 * i, client % 2),
                              .choices = 1 + i % 3,
                              .max_tokens = 12,
                              .logprobs = 1};
        EXPECT_EQ(submit(request)->wait(), model.expected(request));
      }
    });
  }
}

TEST_F(EngineTest, ASinkMayCancelItsRequestWhichFreesItsSeatAndTheSink) {
  engine.emplace(model, plan, EngineOptions{.max_sequences = 1});
  std::promise<RequestId> id;
  const auto sink = std::make_shared<Awaited>();
  sink->after_token = [this, known = id.get_future().share()] { engine->cancel(known.get()); };
  id.set_value(engine->submit({.prompt = {1}, .max_tokens = 200}, sink));
  engine->cancel(RequestId{999});

  EXPECT_EQ(submit({.prompt = {2}, .max_tokens = 1})->wait().choices.size(), 1);
  EXPECT_EQ(sink->transcript.choices.at(0).tokens.size(), 1);
  EXPECT_EQ(sink.use_count(), 1);
}

TEST_F(EngineTest, ShuttingDownFailsWhatIsOpen) {
  engine.emplace(model, plan, EngineOptions{.max_sequences = 1});
  const Request request{.prompt = {1}, .choices = kMaxChoices, .max_tokens = 255};
  const auto running = std::make_shared<Awaited>(request.choices);
  running->after_token = [] { std::this_thread::sleep_for(std::chrono::microseconds(50)); };
  engine->submit(request, running);
  const auto queued = submit(request);
  engine.reset();
  EXPECT_THAT(running->wait().failure, HasSubstr("shutting down"));
  EXPECT_THAT(queued->wait().failure, HasSubstr("shutting down"));
}

TEST(LostDevice, FailsEveryRequestFromThenOn) {
  ToyBackend backend(false);
  ops::Plan plan(backend, 32);
  const ToyDecoder model(plan, {StateKind::paged});
  Engine engine(model, plan, {});
  EXPECT_TRUE(engine.healthy());
  backend.device().lost = true;
  for (int i = 0; i < 2; ++i) {
    const auto sink = std::make_shared<Awaited>();
    engine.submit({.prompt = {1}, .max_tokens = 1}, sink);
    EXPECT_THAT(sink->wait().failure, HasSubstr("the device is lost"));
    EXPECT_FALSE(engine.healthy());
  }
}

TEST_F(EngineTest, RefusesWhatCouldNeverRunAndNamesTheField) {
  engine.emplace(model, plan, EngineOptions{.max_model_len = 100});
  const Request fits{.prompt = toy_prompt(96), .max_tokens = 4};
  const std::pair<const char*, void (*)(Request&)> faults[] = {
      {"prompt", [](Request& r) { r.prompt.clear(); }},
      {"prompt", [](Request& r) { r.prompt.resize(101); }},
      {"prompt", [](Request& r) { r.prompt[5] = ToyDecoder::kVocabulary; }},
      {"prompt", [](Request& r) { r.prompt[5] = -1; }},
      {"max_tokens", [](Request& r) { r.max_tokens = 5; }},
      {"max_tokens", [](Request& r) { r.max_tokens = std::numeric_limits<int>::max(); }},
      {"max_tokens", [](Request& r) { r.max_tokens = -1; }},
      {"min_tokens", [](Request& r) { r.min_tokens = 5; }},
      {"n", [](Request& r) { r.choices = 0; }},
      {"n", [](Request& r) { r.choices = kMaxChoices + 1; }},
      {"stop_token_ids", [](Request& r) { r.stop_tokens = {ToyDecoder::kVocabulary}; }},
      {"logprobs", [](Request& r) { r.logprobs = 21; }},
      {"prompt_logprobs", [](Request& r) { r.prompt_logprobs = -1; }},
      {"source", [](Request& r) { r.source = toy_source(1); }},
      {"align", [](Request& r) { r.align = true; }},
      {"suppress_tokens", [](Request& r) { r.banned_tokens = {-1}; }},
      {"begin_suppress_tokens", [](Request& r) { r.banned_first_tokens = {-1}; }},
      {"forced_bos_token_id", [](Request& r) { r.forced_first_token = -1; }},
      {"forced_eos_token_id", [](Request& r) { r.forced_last_token = ToyDecoder::kVocabulary; }},
      {"no_repeat_ngram_size", [](Request& r) { r.no_repeat_ngram = -1; }},
      {"logit_bias", [](Request& r) { r.sampling.logit_bias = {{ToyDecoder::kVocabulary, 1}}; }},
      {"logit_bias", [](Request& r) { r.sampling.logit_bias = {{1, 101}}; }},
      {"temperature", [](Request& r) { r.sampling.temperature = -1; }},
      {"temperature", [](Request& r) { r.sampling.temperature = INFINITY; }},
      {"top_p", [](Request& r) { r.sampling.top_p = NAN; }},
      {"min_p", [](Request& r) { r.sampling.min_p = 1.5; }},
      {"top_k", [](Request& r) { r.sampling.top_k = -2; }},
      {"presence_penalty", [](Request& r) { r.sampling.presence_penalty = 3; }},
      {"frequency_penalty", [](Request& r) { r.sampling.frequency_penalty = -3; }},
      {"repetition_penalty", [](Request& r) { r.sampling.repetition_penalty = 0; }},
  };
  for (const auto& [field, spoil] : faults) {
    Request request = fits;
    spoil(request);
    try {
      submit(request);
      ADD_FAILURE() << "a bad " << field << " was accepted";
    } catch (const InvalidRequest& error) {
      EXPECT_EQ(error.field(), field);
      EXPECT_THAT(error.what(), HasSubstr(field));
    }
  }
  EXPECT_EQ(submit(fits)->wait(), model.expected(fits));
}

}  // namespace
}  // namespace keel::test
