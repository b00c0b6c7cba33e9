#include "exactness/oracle.h"

#include <vector>

namespace keel::test {

Oracle::Oracle(const Decoder& decoder, ops::Plan& plan, int positions,
               const std::map<int, Token>& drafts)
    : decoder_(decoder), gather_(plan.select<ops::Gather>({decoder.info().vocabulary})) {
  constexpr float kBeyondAnyPenalty = 1e4F;
  const int vocabulary = decoder.info().vocabulary;
  std::vector<float> logits(static_cast<std::size_t>(positions) * vocabulary);
  for (const auto& [position, token] : drafts) {
    logits.at(position * vocabulary + token) = kBeyondAnyPenalty;
  }
  Device& device = plan.backend().device();
  memory_ = device.allocate(sizeof(float) * logits.size());
  device.upload(memory_.get(), logits.data(), sizeof(float) * logits.size());
  device.synchronize();
  logits_by_position_ = {memory_.get(), DType::f32, positions, vocabulary, vocabulary};
}

void Oracle::recall(const Step& step, Matrix hidden) const {
  if (const Drafter* head = decoder_.drafter()) head->recall(step, hidden);
}

void Oracle::guess(const Step& step, Matrix hidden, Matrix logits) const {
  if (const Drafter* head = decoder_.drafter()) head->guess(step, hidden, logits);
  gather_({logits_by_position_, step.batch.positions, logits});
}

}  // namespace keel::test
