// The probes that ask the same thing twice, and expect the same answer.

#include <algorithm>

#include "base/error.h"
#include "verify/probes.h"

namespace keel::verify {
namespace {

constexpr int kAnswerTokens = 24;
constexpr int kCrowd = 8;
// Below this, a reply's time says more about the network than about its prompt.
constexpr double kShortestTimedPrompt = 0.05;

int long_prompt_of(const Client& client, const Options& options) {
  return std::min(options.long_prompt, client.context() - 2 * kAnswerTokens);
}

Finding reuse_by_count(const Answer& warm) {
  const int cached = *warm.cached_tokens;
  return {
      passed_if(2 * cached >= warm.prompt_tokens),
      fmt::format("{} of {} tokens came from the cache, and half must", cached, warm.prompt_tokens),
      {{"cached_tokens", cached}, {"prompt_tokens", warm.prompt_tokens}}};
}

Finding reuse_by_time(const Client& client, const std::string& text) {
  const Question question{.prompt = nonce() + "\n" + text, .cache_salt = nonce()};
  const double cold = client.ask(question).seconds;
  const double warm = std::min(client.ask(question).seconds, client.ask(question).seconds);
  if (cold < kShortestTimedPrompt) {
    return {Verdict::skipped, "the server counts no cached tokens, and is too quick to time"};
  }
  return {passed_if(2 * warm <= cold),
          fmt::format("a prompt took {:.0f} ms and then {:.0f} ms, and must take half", 1000 * cold,
                      1000 * warm),
          {{"cold_ms", 1000 * cold}, {"warm_ms", 1000 * warm}}};
}

// Short and long prompts, whose answers end at different times.
std::vector<Question> crowd_for(const Client& client, const Options& options) {
  std::vector<Question> crowd;
  for (int i = 0; i < kCrowd; ++i) {
    const int length = i == kCrowd / 2 ? long_prompt_of(client, options) / 2 : 8 + 9 * i;
    Question& question = crowd.emplace_back();
    question.prompt = client.prose_of(1 + i, length);
    question.tokens = kAnswerTokens - i;
    // Only greedy answers can be graded by a margin.
    if (client.standard() == Standard::bits && i % 2 == 1) question.seed = i;
  }
  return crowd;
}

}  // namespace

Finding probe_prefix(const Client& client, const Options& options) {
  if (!options.prefix_caching) return {Verdict::skipped, "prefix caching is off"};
  if (client.is_encoder_decoder()) {
    return {Verdict::skipped, "an encoder reads each prompt whole"};
  }
  const std::string text = client.prose_of(0, long_prompt_of(client, options));
  // The nonce keeps the first request cold on a server that ignores salts.
  const Question first{nonce() + "\n" + text, kAnswerTokens, std::nullopt, nonce()};
  Question longer = first;
  longer.prompt += ". At the end of the day";

  Agreement agreement(client.standard());
  const Answer cold = client.ask(first);
  const Answer warm = client.ask(first);
  agreement.add("the repeated prompt", cold, warm);
  const Answer extended = client.ask(longer);
  longer.cache_salt.clear();
  agreement.add("the extended prompt", client.ask(longer), extended);

  Finding finding = warm.cached_tokens ? reuse_by_count(warm) : reuse_by_time(client, text);
  Finding sameness = agreement.finding();
  finding.verdict = std::max(finding.verdict, sameness.verdict);
  finding.detail += "; " + sameness.detail;
  finding.figures.merge(sameness.figures);
  return finding;
}

Finding probe_concurrency(const Client& client, const Options& options) {
  const std::vector<Question> crowd = crowd_for(client, options);
  std::vector<Answer> alone;
  alone.reserve(crowd.size());
  for (const Question& question : crowd) alone.push_back(client.ask(question));

  Agreement agreement(client.standard());
  const auto compare = [&](const char* how, double interval) {
    const std::vector<Answer> answers = client.ask_together(crowd, interval);
    for (int i = 0; i < kCrowd; ++i) {
      agreement.add(fmt::format("request {} of those {}", i + 1, how), alone[i], answers[i]);
    }
  };
  compare("sent together", 0);
  // Each prompt then meets others in the middle of their answers.
  compare("sent in turn", alone.front().seconds / 4);
  return agreement.finding();
}

Finding probe_greedy_again(const Client& client, const std::vector<Exchange>& answers) {
  const std::vector<Exchange> again = ask_greedily(client);
  Agreement agreement(client.standard());
  for (std::size_t i = 0; i < again.size(); ++i) {
    agreement.add("the answer to " + excerpt(again[i].prompt), answers[i].answer, again[i].answer);
  }
  return agreement.finding();
}

}  // namespace keel::verify
