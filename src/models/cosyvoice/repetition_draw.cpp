#include "models/cosyvoice/repetition_draw.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "ops/noise.h"

namespace keel::models::cosyvoice {
namespace {

// In proportion to their weights. kNoToken if they have none.
Token pick_among(std::span<const Token> tokens, const std::vector<float>& weights, float uniform) {
  double left = 0;
  for (const Token token : tokens) left += weights[token];
  left *= uniform;
  for (const Token token : tokens) {
    left -= weights[token];
    if (left < 0) return token;
  }
  return ops::kNoToken;
}

}  // namespace

Token RepetitionDraw::operator()(std::span<const float> logits, std::span<const Token> earlier,
                                 std::uint64_t noise_key) const {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    return ops::kNoToken;
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (settings.temperature == 0) return best;
  std::vector<float> weights(logits.size());
  double total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i)
    total += weights[i] = std::exp((logits[i] - logits[best]) / settings.temperature);

  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto ranked =
      settings.top_k > 0 ? std::min<long>(settings.top_k, std::ssize(tokens)) : std::ssize(tokens);
  std::partial_sort(tokens.begin(), tokens.begin() + ranked, tokens.end(), [&](Token a, Token b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  });
  long kept = 0;
  for (double sum = 0; kept < ranked && sum < settings.top_p * total;)
    sum += weights[tokens[kept++]];
  const Token first =
      pick_among(std::span(tokens).first(kept), weights, ops::uniform_noise(noise_key, 0));
  if (std::ranges::count(earlier.last(std::min(earlier.size(), kWindow)), first) == 0) return first;

  weights[first] = 0;
  std::iota(tokens.begin(), tokens.end(), 0);
  const Token second = pick_among(tokens, weights, ops::uniform_noise(noise_key, 1));
  return second == ops::kNoToken ? first : second;
}

}  // namespace keel::models::cosyvoice
