#pragma once

#include <cmath>

#include "ops/by_rows.h"
#include "ops/route.h"

namespace keel::ops {

// Routing by scores, which are sqrt(softplus(logit)). A row takes the experts with the highest
// score plus bias, as Route orders them, or those that a table lists for its token. Their weights
// are their scores, brought to a sum of `scale`. An expert that is listed again gets both weights
// in its first place, and the later one is kNoExpert, as all are in a padding row.
struct ScoreRoute : ByRows<ScoreRoute> {
  static constexpr std::string_view kName = "score_route";

  struct Spec {
    int experts = 0;
    int top_k = 0;
    float scale = 1;
    bool by_token = false;
  };

  struct Args {
    Matrix logits;  // fp32
    Batch batch;
    const float* bias;
    const std::int32_t* table;  // top_k for each token; a negative token is taken for 0
    Choice* choices;

    int rows() const { return logits.rows; }
  };

  KEEL_HOST_DEVICE static float score_of(float logit) {
    return sqrtf(logit > 20 ? logit : log1pf(expf(logit)));
  }

  KEEL_HOST_DEVICE static const std::int32_t* listed_for(const Spec& spec, const Args& args,
                                                         int row) {
    const Token token = args.batch.tokens[row];
    return args.table + std::ptrdiff_t{token > 0 ? token : 0} * spec.top_k;
  }

  KEEL_HOST_DEVICE static Choice choice_at(const Spec& spec, const float* scores,
                                           const std::int32_t* chosen, int place) {
    float total = 1e-20F;
    float own = 0;
    for (int i = 0; i < spec.top_k; ++i) {
      if (i < place && chosen[i] == chosen[place]) return {kNoExpert, 0};
      total += scores[chosen[i]];
      own += chosen[i] == chosen[place] ? scores[chosen[i]] : 0;
    }
    return {chosen[place], own / total * spec.scale};
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);

  static int count_distinct(Device& device, const Spec& spec, const Args& args) {
    return Route::count_distinct(device, {spec.experts, spec.top_k},
                                 {args.logits, nullptr, args.choices});
  }
};

}  // namespace keel::ops
