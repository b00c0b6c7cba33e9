#include "layers/causal_stack.h"

#include <utility>

namespace keel::layers {

CausalStack::CausalStack(Loader& load, const std::string& name, const RopeSpec& rope, int layers,
                         FunctionRef<Layer(int)> build)
    : name_(name), rope_(load, rope, name + " rope"), states_(load.states().size()) {
  for (int index = 0; index < layers; ++index) layers_.push_back(build(index));
  for (const StateSpec& state : std::span(load.states()).subspan(states_.size()))
    states_.push_back({nullptr, state.bytes * ops::kPageTokens});
}

std::size_t CausalStack::page_bytes() const {
  std::size_t bytes = 0;
  for (const StateView& state : states_) bytes += state.stride;
  return bytes;
}

void CausalStack::reserve_pages(Loader& load, int pages) {
  auto* next = load.array<std::byte>(name_ + " pages", pages, page_bytes());
  for (StateView& state : states_) state.base = std::exchange(next, next + pages * state.stride);
}

void CausalStack::operator()(const ops::Batch& batch, Matrix residual,
                             FunctionRef<void(int)> after_each) const {
  const Step step{batch, states_};
  const Matrix angles = rope_(step);
  for (int layer = 0; const auto& [attention, feed_forward] : layers_) {
    attention(step, residual, angles);
    feed_forward(step, residual);
    after_each(layer++);
  }
}

}  // namespace keel::layers
