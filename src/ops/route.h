#pragma once

#include <cstdint>
#include <string>

#include "ops/batch.h"
#include "tensor/matrix.h"

namespace keel {
class Device;
}

namespace keel::ops {

inline constexpr std::int32_t kNoExpert = -1;

struct alignas(8) Choice {
  std::int32_t expert;
  float weight;
};

// Picks each row's `top_k` highest logits, highest first, with ties to the lowest expert, and
// weighs them by a softmax. A shared expert comes last, as number `experts`, weighed by the sigmoid
// of the logit of that number. Padding rows choose kNoExpert. A row that holds NaN still makes
// distinct, valid choices.
struct Route {
  static constexpr std::string_view kName = "route";
  static constexpr int kMaxExperts = 1024;
  static constexpr int kMaxTopK = 32;

  struct Spec {
    int experts = 0;
    int top_k = 0;
    bool renormalize = false;  // the softmax is over the chosen alone
    bool shared = false;

    KEEL_HOST_DEVICE int choices() const { return top_k + (shared ? 1 : 0); }
  };

  struct Args {
    Matrix logits;                     // fp32
    const std::int32_t* row_segments;  // the batch's
    Choice* choices;                   // choices() for each row
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  // The routed experts that a call chose, which are those whose weights get read.
  static int count_distinct(Device& device, const Spec& spec, const Args& args);
};

}  // namespace keel::ops
