// The probes that ask whether the model still knows its language.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "verify/probes.h"
#include "verify/texts.h"

namespace keel::verify {
namespace {

constexpr int kGreedyTokens = 16;
// A tuned model may take a series for a puzzle, and remark on it. A broken one continues none.
constexpr int kSeriesNeeded = 3;
// Perplexity depends on the model's size and vocabulary, so the model is its own yardstick.
constexpr double kReversalFactor = 8;

constexpr char kRandomWeights[] = "the weights are random";

std::string letters_and_digits(std::string_view text) {
  std::string kept(text);
  std::erase_if(kept, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return kept;
}

bool is_possible(const ScoredToken& scored) {
  // OpenAI's API writes -9999 for what is not finite.
  return scored.logprob > -9999 && scored.logprob < 1e-3;
}

// None if the server leaves the prompt out of its logprobs.
std::optional<double> perplexity_of(const Client& client, const std::string& text) {
  const Answer answer = client.ask({.prompt = text, .echo = true});
  if (std::ssize(answer.tokens) < std::max(answer.prompt_tokens, 3)) return std::nullopt;
  // Nothing predicts the first token, and the last is the generated one.
  const std::span scored(answer.tokens.begin() + 1, answer.tokens.end() - 1);
  double sum = 0;
  for (const ScoredToken& token : scored) {
    require(is_possible(token), "the prompt's token {} has no possible logprob",
            excerpt(token.token));
    sum += *token.logprob;
  }
  return std::exp(-sum / static_cast<double>(scored.size()));
}

}  // namespace

std::vector<Exchange> ask_greedily(const Client& client) {
  std::vector<Exchange> exchanges;
  const auto ask = [&](std::string_view prompt) {
    exchanges.push_back({std::string(prompt), client.ask({std::string(prompt), kGreedyTokens})});
  };
  for (const Series& series : kSeries) ask(series.start);
  for (const std::string_view opening : kOpenings) ask(opening);
  return exchanges;
}

Finding probe_greedy(const Client& client, const Options& options,
                     const std::vector<Exchange>& answers) {
  if (options.random_weights) return {Verdict::skipped, kRandomWeights};
  if (client.is_encoder_decoder()) {
    return {Verdict::skipped, "an encoder-decoder does not continue its prompt"};
  }
  for (const auto& [prompt, answer] : answers) {
    require(std::ranges::all_of(answer.tokens, is_possible),
            "the answer to {} has an impossible logprob", excerpt(prompt));
  }
  int right = 0;
  std::string miss;
  for (std::size_t i = 0; i < kSeries.size(); ++i) {
    const auto& [prompt, answer] = answers[i];
    if (letters_and_digits(answer.text).starts_with(letters_and_digits(kSeries[i].sequel))) {
      ++right;
    } else if (miss.empty()) {
      miss = fmt::format("; {} went on {}", excerpt(prompt), excerpt(answer.text));
    }
  }
  const bool enough = right >= kSeriesNeeded;
  return {passed_if(enough),
          fmt::format("{} of {} series are continued rightly, and {} must be{}", right,
                      kSeries.size(), kSeriesNeeded, enough ? "" : miss),
          {{"right", right}}};
}

Finding probe_perplexity(const Client& client, const Options& options) {
  if (options.random_weights) return {Verdict::skipped, kRandomWeights};
  if (const auto objection = client.objection_to_echo()) {
    return {Verdict::skipped, "the server scores no prompt: " + *objection};
  }
  const std::optional<double> plain = perplexity_of(client, std::string(kPassage));
  const std::optional<double> reversed = perplexity_of(client, with_words_reversed(kPassage));
  if (!plain || !reversed) {
    return {client.model().is_keel ? Verdict::failed : Verdict::skipped,
            "the server gives no logprobs for an echoed prompt"};
  }
  return {passed_if(*reversed >= kReversalFactor * *plain),
          fmt::format("{:.2f}, and {:.1f} times that with the words reversed; it must be {} times",
                      *plain, *reversed / *plain, kReversalFactor),
          {{"perplexity", *plain}, {"reversed_perplexity", *reversed}}};
}

}  // namespace keel::verify
