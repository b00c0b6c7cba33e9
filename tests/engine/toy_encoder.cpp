// The part of the toy model that takes a source.

#include "engine/toy_decoder.h"

namespace keel::test {
namespace {

Value* page_of(StateView view, PageId page) {
  return reinterpret_cast<Value*>(view.base + static_cast<int>(page) * view.stride);
}

}  // namespace

void ToyDecoder::check(const Source& source) const {
  if (source.content->empty()) refuse("source", "the toy cannot encode nothing");
}

void ToyDecoder::encode(std::span<const Target> targets, std::span<const StateView> states) const {
  require(!arena_in_use_, "a source was encoded between embed() and forward()");
  source_batches.push_back(static_cast<int>(targets.size()));
  int positions = 0;
  for (const Target& target : targets) {
    positions += target.source->positions;
    const bool breaks = encoder_breaks && &target == &targets.back();
    const std::vector<PageId> pages(target.pages.begin(), target.pages.end());
    for (int layer = 0; layer < info_.layers; ++layer) {
      if (info_.states[layer].kind != StateKind::encoder) continue;
      head_({0, 0, breaks ? 1 : target.source->positions,
             [pages, view = states[layer], digest = digest_of(*target.source)](int position, int) {
               page_of(view, pages.at(position / ops::kPageTokens))[position % ops::kPageTokens] =
                   source_entry(digest, position);
             }});
    }
  }
  require(!encoder_breaks, "the encoder broke");
  require(targets.size() == 1 || positions <= batch_positions(), "the batch is too large");
}

void ToyDecoder::align(const Step& step, int row, Value hidden) const {
  const auto [first_row, weights] = step.alignment;
  if (row < first_row || row >= first_row + weights.rows) return;
  const int positions = step.batch.segments[step.batch.row_segments[row]].encoder.tokens;
  for (int head = 0; head < info_.alignment_heads; ++head) {
    float* of_head = weights.row<float>(row - first_row) + head * kEncoderContext;
    for (int i = 0; i < positions; ++i) of_head[i] = alignment_weight(hidden, head, i);
  }
}

// It is the first entry of any encoder state.
Value ToyDecoder::digest_in(const Step& step, const ops::Segment& segment) const {
  for (int layer = 0; layer < info_.layers; ++layer) {
    if (info_.states[layer].kind != StateKind::encoder) continue;
    return *page_of(step.states[layer], step.batch.pages[segment.encoder.first]);
  }
  return 0;
}

}  // namespace keel::test
