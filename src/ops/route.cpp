#include "ops/route.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/device.h"

namespace keel::ops {

std::string Route::describe(const Spec& spec) {
  return fmt::format("{} of {}{}", spec.top_k, spec.experts, spec.shared ? " +shared" : "");
}

void Route::twin(const Spec& spec, const Args& args) {
  std::vector<int> order(spec.experts);
  for (int row = 0; row < args.logits.rows; ++row) {
    Choice* choices = &args.choices[row * spec.choices()];
    if (args.row_segments[row] == kPaddingRow) {
      std::fill_n(choices, spec.choices(), Choice{kNoExpert, 0});
      continue;
    }
    const float* logits = args.logits.row<float>(row);
    const auto rank = [&](int expert) {
      return std::pair(std::isnan(logits[expert]) ? -INFINITY : -logits[expert], expert);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + spec.top_k, {}, rank);

    const auto weight = [&](int place) {
      return std::exp(double{logits[order[place]]} - logits[order[0]]);
    };
    double total = 0;
    for (int i = 0; i < (spec.renormalize ? spec.top_k : spec.experts); ++i) total += weight(i);
    for (int i = 0; i < spec.top_k; ++i) {
      choices[i] = {order[i], static_cast<float>(weight(i) / total)};
    }
    if (spec.shared)
      choices[spec.top_k] = {spec.experts, 1 / (1 + std::exp(-logits[spec.experts]))};
  }
}

int Route::count_distinct(Device& device, const Spec& spec, const Args& args) {
  std::vector<Choice> choices(static_cast<std::size_t>(args.logits.rows) * spec.choices());
  device.download(choices.data(), args.choices, choices.size() * sizeof(Choice));
  device.synchronize();
  std::vector<bool> chosen(spec.experts);
  for (const Choice& choice : choices) {
    if (choice.expert != kNoExpert && choice.expert < spec.experts) chosen[choice.expert] = true;
  }
  return static_cast<int>(std::ranges::count(chosen, true));
}

}  // namespace keel::ops
