#pragma once

#include <vector>

#include "engine/toy_backend.h"
#include "engine/transcript.h"
#include "ops/plan.h"
#include "state/decoder.h"

namespace keel::test {

// A layer for each state, which hashes all that it may read into the residual. One stale, misplaced
// or wrong-lane value therefore changes every later logit.
class ToyDecoder final : public Decoder {
 public:
  static constexpr int kVocabulary = 40;
  static constexpr int kContext = 256;
  static constexpr int kWindow = 24;
  static constexpr int kEncoderContext = 40;
  // Neither is ever drawn. The first makes its row's logits NaN; the second makes its step throw.
  static constexpr Token kNanToken = kVocabulary - 1;
  static constexpr Token kThrowingToken = kVocabulary - 2;

  ToyDecoder(ops::Plan& plan, const std::vector<StateKind>& layers);

  const DecoderInfo& info() const override { return info_; }
  void embed(const Step& step, Matrix residual) const override;
  void forward(const Step& step, Matrix residual) const override;
  void last_hidden(Matrix residual, Matrix output) const override;
  void logits(Matrix residual, Matrix output) const override;

  // What the request must give, worked out with no engine, cache or batch.
  Transcript expected(const Request& request) const;

  // Of the rows that have run, padding apart.
  mutable int prompt_rows = 0;
  mutable int logit_rows = 0;
  mutable int most_logit_rows = 0;

 private:
  DecoderInfo info_;
  ops::Planned<ToyOp> layer_;
  ops::Planned<ToyOp> head_;
  bool two_lanes_;
};

// `length` tokens. Those of one `family` are prefixes of each other.
std::vector<Token> toy_prompt(int length, int family = 0);

}  // namespace keel::test
