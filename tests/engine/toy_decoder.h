#pragma once

#include <vector>

#include "engine/toy_backend.h"
#include "engine/toy_reference.h"
#include "ops/plan.h"
#include "state/decoder.h"
#include "state/drafter.h"

namespace keel::test {

struct ToyExtras {
  int context = 256;
  int max_picture_tokens = 0;  // with any, it reads axes too
  int max_drafts = 0;
  bool draft_head = false;
  int right_guesses = 100;  // of each hundred, roughly
  int batch_positions = 60;
  int alignment_heads = 2;  // if it has an encoder
};

// A layer for each state, which hashes all that it may read into the residual. One stale, misplaced
// or wrong-lane value therefore changes every later logit. It throws where a contract is broken.
class ToyDecoder final : public Decoder, Drafter, MediaEncoder, SourceEncoder {
 public:
  static constexpr int kVocabulary = 40;
  static constexpr int kContext = ToyExtras().context;
  static constexpr int kWindow = 24;
  static constexpr int kEncoderContext = 40;
  // Neither is ever drawn. The first makes its row's logits NaN; the second makes its step throw.
  static constexpr Token kNanToken = kVocabulary - 1;
  static constexpr Token kThrowingToken = kVocabulary - 2;

  ToyDecoder(ops::Plan& plan, const std::vector<StateKind>& layers, const ToyExtras& extras = {});

  const DecoderInfo& info() const override { return info_; }
  void embed(const Step& step, Matrix residual) const override;
  void forward(const Step& step, Matrix residual) const override;
  void last_hidden(Matrix residual, Matrix output) const override;
  void logits(Matrix residual, Matrix output) const override;
  const Drafter* drafter() const override { return extras_.draft_head ? this : nullptr; }
  const MediaEncoder* media_encoder() const override { return max_tokens() > 0 ? this : nullptr; }
  const SourceEncoder* source_encoder() const override {
    return info_.encoder_context > 0 ? this : nullptr;
  }

  Transcript expected(const Request& request) const {
    return expected_of(request, info_, two_lanes_);
  }

  // Of the rows that have run, padding apart.
  mutable int prompt_rows = 0;
  mutable int logit_rows = 0;
  mutable int most_logit_rows = 0;
  mutable int pictures_encoded = 0;
  mutable std::vector<int> source_batches;  // how many sources each call of the encoder took
  mutable int most_source_lists = 0;        // in one step, counting neighbours that share one once

  bool encoder_breaks = false;  // it then throws after the first position of its last source

 private:
  void recall(const Step& step, Matrix hidden) const override;
  void guess(const Step& step, Matrix hidden, Matrix logits) const override;
  int max_tokens() const override { return extras_.max_picture_tokens; }
  void encode(const Media& media, Matrix output) const override;
  void check(const Source& source) const override;
  int batch_positions() const override { return extras_.batch_positions; }
  void encode(std::span<const Target> targets, std::span<const StateView> states) const override;

  void align(const Step& step, int row, Value hidden) const;
  Value digest_in(const Step& step, const ops::Segment& segment) const;
  // Queues `body` for each row that is not padding.
  void for_rows(const Step& step, const std::function<void(int row, int flavour)>& body) const;
  Value& kept_input(const Step& step, int row, int position) const;
  float& kept_hidden(const Step& step, int row, int position) const;

  ToyExtras extras_;
  DecoderInfo info_;
  ops::Planned<ToyOp> layer_;
  ops::Planned<ToyOp> head_;
  bool two_lanes_;
  mutable bool arena_in_use_ = false;
};

// `length` tokens. Those of one `family` are prefixes of each other.
std::vector<Token> toy_prompt(int length, int family = 0);

// Those of one `family` have the same content.
Media toy_picture(int first, int height, int width, int family = 0);
Source toy_source(int positions, int family = 0);

}  // namespace keel::test
