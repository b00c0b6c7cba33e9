#include "verify/client.h"

#include <array>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "verify/texts.h"

namespace keel::verify {
namespace {

// The most that OpenAI's API allows.
constexpr int kAlternatives = 5;

Answer read_answer(const bench::Recording& reply) {
  bench::require_ok(reply);
  try {
    const Json json = Json::parse(reply.body);
    Answer answer = read_choice(json.at("choices").at(0));
    const Json& usage = json.at("usage");
    answer.prompt_tokens = usage.at("prompt_tokens").get<int>();
    answer.cached_tokens =
        bench::count_in(bench::member(usage, "prompt_tokens_details"), "cached_tokens");
    answer.seconds = reply.pieces.back().time - reply.sent;
    return answer;
  } catch (const Json::exception&) {
    fail("the reply is not a completion with its usage: {}", bench::complaint(reply.body));
  }
}

}  // namespace

Client::Client(const Endpoint& endpoint)
    : root_(bench::api_root(endpoint.url)),
      api_key_(endpoint.api_key),
      time_limit_(endpoint.time_limit),
      model_(bench::read_model(
          bench::exchange(root_ + "/models", api_key_, std::array{std::string()}, time_limit_)[0],
          endpoint.model)) {}

std::string Client::request_for(const Question& question) const {
  Json request{{"model", model_.name},
               {"prompt", question.prompt},
               {"max_tokens", question.tokens},
               {"temperature", question.seed ? 1 : 0},
               {"logprobs", kAlternatives},
               {"ignore_eos", true},
               // A checkpoint's own default would steer a greedy answer away from any repetition.
               {"repetition_penalty", 1},
               {"cache_salt", question.cache_salt.empty() ? nonce() : question.cache_salt}};
  if (question.seed) request["seed"] = *question.seed;
  if (question.echo) request["echo"] = true;
  return request.dump();
}

std::vector<Answer> Client::ask_together(std::span<const Question> questions,
                                         double interval) const {
  bench::Traffic requests = traffic();
  std::vector<const bench::Recording*> replies;
  for (const Question& question : questions) {
    if (interval > 0 && !replies.empty()) requests.wait_for(interval);
    replies.push_back(&requests.send(request_for(question)));
  }
  requests.wait();
  if (const bench::Recording* refusal = requests.refusal()) bench::require_ok(*refusal);

  std::vector<Answer> answers;
  for (const bench::Recording* reply : replies) {
    const Answer& answer = answers.emplace_back(read_answer(*reply));
    require(!model_.is_keel || !answer.tokens.empty(), "an answer has no logprobs");
    require(!answer.tokens.empty() || !answer.text.empty() || questions.front().tokens == 1,
            "an answer is empty");
  }
  return answers;
}

std::optional<std::string> Client::objection_to(const std::string& body) const {
  bench::Traffic request = traffic();
  const bench::Recording& reply = request.send(body);
  request.wait();
  if (reply.status == 400 || reply.status == 422 || reply.status == 501) {
    return bench::complaint(reply.body);
  }
  bench::require_ok(reply);
  return std::nullopt;
}

std::optional<std::string> Client::objection_to_echo() const {
  return objection_to(request_for({.prompt = "One two", .echo = true}));
}

std::string Client::prose_of(unsigned seed, int tokens) const {
  if (!bytes_per_token_) {
    // At a token for each byte, this still fits the shortest context that is probed.
    const std::string sample = prose(0, 200);
    const int count = ask({.prompt = sample}).prompt_tokens;
    require(count > 0, "the server counts no tokens in a prompt");
    bytes_per_token_ = static_cast<double>(sample.size()) / count;
  }
  return prose(seed, static_cast<std::size_t>(0.85 * *bytes_per_token_ * tokens));
}

std::string nonce() { return fmt::format("{:08x}", std::random_device()()); }

}  // namespace keel::verify
