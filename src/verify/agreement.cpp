#include "verify/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace keel::verify {
namespace {

struct Difference {
  double margin = 0;  // infinite for what no rounding explains
  std::string what;
};

// How much `chooser` prefers its own token to `other`.
double preference(const ScoredToken& chooser, const std::string& other) {
  const auto found = chooser.likeliest.find(other);
  if (!chooser.logprob || found == chooser.likeliest.end()) return INFINITY;
  return std::abs(*chooser.logprob - found->second);
}

Difference difference_at(std::size_t index, const ScoredToken& was, const ScoredToken& is) {
  const std::string place = fmt::format("token {}", index + 1);
  if (was.token != is.token) {
    const double margin = std::max(preference(was, is.token), preference(is, was.token));
    return {margin,
            fmt::format("{} is {}, not {}, {}", place, excerpt(is.token), excerpt(was.token),
                        std::isinf(margin) ? "which is no near tie"
                                           : fmt::format("at a margin of {:.3g}", margin))};
  }
  if (!was.logprob || !is.logprob) return {INFINITY, place + " has no logprob"};
  if (was.logprob == is.logprob) return {0, place + " has other alternatives"};
  return {std::abs(*was.logprob - *is.logprob),
          fmt::format("{} has the logprob {}, not {}", place, *is.logprob, *was.logprob)};
}

// The widest, for answers that differ. Past a token that differs, their contexts do too.
Difference difference_of(const Answer& was, const Answer& is) {
  Difference widest{-1};
  for (std::size_t i = 0; i < std::min(was.tokens.size(), is.tokens.size()); ++i) {
    if (was.tokens[i] == is.tokens[i]) continue;
    Difference here = difference_at(i, was.tokens[i], is.tokens[i]);
    if (here.margin > widest.margin) widest = std::move(here);
    if (was.tokens[i].token != is.tokens[i].token) return widest;
  }
  if (was.tokens.size() != is.tokens.size()) {
    return {INFINITY, fmt::format("it has {} tokens, not {}", is.tokens.size(), was.tokens.size())};
  }
  if (was.text == is.text) return widest;
  return {INFINITY, fmt::format("the text is {}, not {}", excerpt(is.text), excerpt(was.text))};
}

bool has_alternatives(const Answer& answer) {
  return !answer.tokens.empty() && !answer.tokens.front().likeliest.empty();
}

}  // namespace

void Agreement::add(const std::string& which, const Answer& reference, const Answer& answer) {
  ++pairs_;
  if (reference.text == answer.text && reference.tokens == answer.tokens) return;
  ++differing_;
  if (standard_ == Standard::margin && !(has_alternatives(reference) && has_alternatives(answer))) {
    if (reference.text != answer.text) ++ungraded_;
    return;
  }
  const auto [margin, what] = difference_of(reference, answer);
  if (standard_ == Standard::margin && margin <= kRoundingMargin) {
    widest_margin_ = std::max(widest_margin_, margin);
  } else if (faulty_++ == 0) {
    first_fault_ = fmt::format("in {}, {}", which, what);
  }
}

Finding Agreement::finding() const {
  Finding finding{.figures = {{"answers", pairs_}, {"differing", differing_}}};
  if (faulty_ > 0) {
    finding.detail = fmt::format("{} of {} answers differ: {}", faulty_, pairs_, first_fault_);
  } else if (ungraded_ > 0) {
    finding.verdict = Verdict::skipped;
    finding.detail = fmt::format("{} of {} answers differ, with no logprobs to grade them by",
                                 ungraded_, pairs_);
  } else {
    finding.verdict = Verdict::passed;
    finding.figures["widest_margin"] = widest_margin_;
    finding.detail = differing_ == 0
                         ? fmt::format("{} answers are identical", pairs_)
                         : fmt::format("{} of {} answers differ, by a margin of at most {:.2g}",
                                       differing_, pairs_, widest_margin_);
  }
  return finding;
}

}  // namespace keel::verify
