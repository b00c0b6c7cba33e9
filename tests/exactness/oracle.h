#pragma once

#include <map>

#include "ops/gather.h"
#include "ops/plan.h"
#include "state/decoder.h"
#include "state/drafter.h"

namespace keel::test {

// A decoder whose drafts the test decides, since a head with random weights is seldom right. It
// looks them up on the device, so it works in a graph. A real head still runs, for what it writes.
class Oracle final : public Decoder, public Drafter {
 public:
  // `drafts` has the token to guess after a row, by the row's position.
  Oracle(const Decoder& decoder, ops::Plan& plan, int positions,
         const std::map<int, Token>& drafts);

  const DecoderInfo& info() const override { return decoder_.info(); }
  void embed(const Step& step, Matrix residual) const override { decoder_.embed(step, residual); }
  void forward(const Step& step, Matrix residual) const override {
    decoder_.forward(step, residual);
  }
  void last_hidden(Matrix residual, Matrix output) const override {
    decoder_.last_hidden(residual, output);
  }
  void logits(Matrix residual, Matrix output) const override { decoder_.logits(residual, output); }
  const Drafter* drafter() const override { return this; }
  const MediaEncoder* media_encoder() const override { return decoder_.media_encoder(); }
  const SourceEncoder* source_encoder() const override { return decoder_.source_encoder(); }

  void recall(const Step& step, Matrix hidden) const override;
  void guess(const Step& step, Matrix hidden, Matrix logits) const override;

 private:
  const Decoder& decoder_;
  ops::Planned<ops::Gather> gather_;
  Buffer memory_;
  Matrix logits_by_position_;
};

}  // namespace keel::test
