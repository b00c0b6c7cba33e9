#include "engine/toy_decoder.h"

#include <algorithm>
#include <cmath>

#include "ops/slots.h"

namespace keel::test {
namespace {

// A recurrent state, and the inputs of the drafts that have not entered it.
struct ToySlot {
  Value state;
  int tokens;
  Value drafts[kMaxDrafts];
};

const ops::Segment& segment_of(const ops::Batch& batch, int row) {
  const ops::Segment& segment = batch.segments[batch.row_segments[row]];
  require(batch.positions[row] == segment.first_position + row - segment.first_row &&
              segment.own.tokens == segment.first_position + segment.rows,
          "row {} does not match its segment", row);
  return segment;
}

template <class T, class Id>
T* block_of(StateView view, Id id) {
  require(id != Id::none, "a row reads a page or slot that it does not have");
  return reinterpret_cast<T*>(view.base + static_cast<int>(id) * view.stride);
}

Value& entry(const ops::Batch& batch, const ops::PageList& list, StateView view, int position) {
  const PageId page = batch.pages[list.first + position / ops::kPageTokens];
  return block_of<Value>(view, page)[position % ops::kPageTokens];
}

Value run_slot(ToySlot& slot, const ops::Segment& segment, int position, Value input) {
  if (position == segment.first_position) {
    require(slot.tokens + segment.replayed == position,
            "a slot of {} tokens cannot replay {} to reach {}", slot.tokens, segment.replayed,
            position);
    for (int i = 0; i < segment.replayed; ++i) slot.state = blend(slot.state, slot.drafts[i]);
    slot.tokens = position;
  }
  if (position < segment.own.tokens - segment.drafts) {
    ++slot.tokens;
    return slot.state = blend(slot.state, input);
  }
  slot.drafts[position - slot.tokens] = input;
  Value state = slot.state;
  for (int i = 0; i <= position - slot.tokens; ++i) state = blend(state, slot.drafts[i]);
  return state;
}

Value input_of(const ops::Batch& batch, int row, Value embedding, bool wants_axes) {
  return wants_axes ? add_axes(embedding, batch.axis_positions + row * ops::kRopeAxes) : embedding;
}

// As ops::Embed takes it.
Token token_of(const ops::Batch& batch, int row) {
  require(batch.tokens[row] >= ops::kNoToken, "no such token");
  return std::max(batch.tokens[row], 0);
}

}  // namespace

ToyDecoder::ToyDecoder(ops::Plan& plan, const std::vector<StateKind>& layers,
                       const ToyExtras& extras)
    : extras_(extras),
      info_{.vocabulary = kVocabulary,
            .context = extras.context,
            .layers = static_cast<int>(layers.size()),
            .hidden = 1,
            .max_drafts = extras.max_drafts,
            .wants_axes = extras.max_picture_tokens > 0},
      layer_(plan.select<ToyOp>({})),
      head_(plan.select<ToyOp>({}, ops::Lanes::together)),
      two_lanes_(plan.has_two_lanes()) {
  for (const StateKind kind : layers) {
    info_.states.push_back({kind, kind == StateKind::slot ? sizeof(ToySlot) : sizeof(Value),
                            kind == StateKind::window ? kWindow : 0});
    if (kind != StateKind::encoder) continue;
    info_.encoder_context = kEncoderContext;
    info_.alignment_heads = extras.alignment_heads;
  }
  if (extras.draft_head) {
    info_.states.push_back({StateKind::paged, sizeof(Value)});
    info_.states.push_back({StateKind::slot, sizeof(float) * (extras.max_drafts + 2)});
  }
}

void ToyDecoder::for_rows(const Step& step, const std::function<void(int, int)>& body) const {
  layer_({0, step.batch.decode_rows, step.batch.rows, [=](int row, int flavour) {
            if (step.batch.row_segments[row] != ops::kPaddingRow) body(row, flavour);
          }});
}

void ToyDecoder::embed(const Step& step, Matrix residual) const {
  arena_in_use_ = true;
  const ops::Batch& batch = step.batch;
  head_({0, 0, batch.rows, [=, this](int row, int) {
           require(batch.tokens[row] != kThrowingToken, "the toy threw");
           const bool padding = batch.row_segments[row] == ops::kPaddingRow;
           *residual.row<float>(row) = padding ? NAN : static_cast<float>(token_of(batch, row));
           prompt_rows += row >= batch.decode_rows ? 1 : 0;
         }});
}

void ToyDecoder::forward(const Step& step, Matrix residual) const {
  arena_in_use_ = false;
  const ops::Batch& batch = step.batch;
  for_rows(step, [=, this](int row, int flavour) {
    const ops::Segment& segment = segment_of(batch, row);
    const bool in_prompt = row >= batch.decode_rows;
    require(segment.drafts <= (in_prompt ? 0 : std::min(segment.rows - 1, info_.max_drafts)) &&
                segment.replayed <= (in_prompt ? 0 : info_.max_drafts),
            "row {} has too many drafts", row);
    require(flavour == 0 || segment.slot == SlotId::none ||
                segment.first_position % ops::kChunkTokens == 0,
            "a chunk starts at {}", segment.first_position);
    float& hidden = *residual.row<float>(row);
    const Value input = input_of(batch, row, static_cast<Value>(hidden), info_.wants_axes);
    if (extras_.draft_head) kept_input(step, row, batch.positions[row]) = input * 2 + flavour;
    hidden = static_cast<float>(input);
    int lists = 1;
    for (const ops::Segment* each = batch.segments; each != &segment; ++each) {
      lists += each[0].encoder.first != each[1].encoder.first ? 1 : 0;
    }
    most_source_lists = std::max(most_source_lists, lists);
  });
  for (int layer = 0; layer < info_.layers; ++layer) {
    const StateKind kind = info_.states[layer].kind;
    const StateView view = step.state(StateId{layer});
    for_rows(step, [=](int row, int flavour) {
      const ops::Segment& segment = segment_of(batch, row);
      const ops::PageList& list = kind == StateKind::encoder ? segment.encoder : segment.own;
      float& hidden = *residual.row<float>(row);
      const Value input = blend(static_cast<Value>(hidden), flavour);
      const int position = batch.positions[row];
      hidden = static_cast<float>(
          kind == StateKind::slot
              ? run_slot(*block_of<ToySlot>(view, segment.slot), segment, position, input)
              : run_layer(kind, input, position, segment.encoder.tokens,
                          [&](int at) -> Value& { return entry(batch, list, view, at); }));
    });
  }
  for_rows(step, [=, this](int row, int) {
    float& hidden = *residual.row<float>(row);
    if (extras_.draft_head) kept_hidden(step, row, batch.positions[row]) = hidden;
    align(step, row, static_cast<Value>(hidden));
    if (batch.tokens[row] == kNanToken) hidden = NAN;
  });
}

void ToyDecoder::last_hidden(Matrix residual, Matrix output) const {
  head_({0, 0, residual.rows,
         [=](int row, int) { *output.row<float>(row) = *residual.row<float>(row); }});
}

void ToyDecoder::logits(Matrix residual, Matrix output) const {
  most_logit_rows = std::max(most_logit_rows, residual.rows);
  head_({0, 0, residual.rows, [=, this](int row, int) {
           write_logits(*residual.row<float>(row), output.row<float>(row));
           logit_rows += std::isnan(*residual.row<float>(row)) ? 0 : 1;
         }});
}

void ToyDecoder::encode(const Media& media, Matrix output) const {
  require(!arena_in_use_, "a picture was encoded between embed() and forward()");
  require(output.rows == media.tokens() && output.rows <= max_tokens(), "a picture does not fit");
  ++pictures_encoded;
  head_({0, 0, output.rows, [=](int row, int) {
           *output.row<float>(row) = static_cast<float>(picture_row(media, row));
         }});
}

// The draft head keeps every row's input and lane, and the latest outputs.
Value& ToyDecoder::kept_input(const Step& step, int row, int position) const {
  return entry(step.batch, segment_of(step.batch, row).own, step.states[info_.layers], position);
}

float& ToyDecoder::kept_hidden(const Step& step, int row, int position) const {
  auto* ring = block_of<float>(step.states[info_.layers + 1], segment_of(step.batch, row).slot);
  return ring[ops::place_in_ring(position, info_.max_drafts + 2)];
}

void ToyDecoder::recall(const Step& step, Matrix hidden) const {
  for_rows(step, [=, this](int row, int) {
    const int position = step.batch.positions[row];
    *hidden.row<float>(row) = kept_hidden(step, row, position - 1);
    kept_hidden(step, row, position) = NAN;
  });
}

// It runs the whole model over the kept inputs, so it is wrong only where it wants to be. It then
// gives NaN, or the token that makes the target give NaN.
void ToyDecoder::guess(const Step& step, Matrix hidden, Matrix logits) const {
  const ops::Batch& batch = step.batch;
  head_({0, 0, batch.rows, [=](int row, int) {
           require(token_of(batch, row) < kVocabulary, "no such token");
           write_logits(NAN, logits.row<float>(row));
         }});
  for_rows(step, [=, this](int row, int) {
    const ops::Segment& segment = segment_of(batch, row);
    require(row < batch.decode_rows && segment.rows == 1 && segment.first_position > 0,
            "row {} is not fit for a guess", row);
    Reference model(std::span(info_.states).first(info_.layers), segment.encoder.tokens,
                    digest_in(step, segment));
    Value before = 0;
    for (int position = 0; position < segment.first_position; ++position) {
      const Value kept = kept_input(step, row, position);
      before = model.feed(kept / 2, static_cast<int>(kept % 2));
    }
    float& carried = *hidden.row<float>(row);
    require(carried == static_cast<float>(before), "row {} has another's hidden state", row);
    const Value input = input_of(batch, row, token_of(batch, row), info_.wants_axes);
    kept_input(step, row, segment.first_position) = input * 2;
    const Value after = model.feed(input, 0);
    carried = static_cast<float>(after);

    const bool right = static_cast<int>(after % 100) < extras_.right_guesses;
    if (right || after % 3 > 0) write_logits(carried, logits.row<float>(row));
    if (!right) logits.row<float>(row)[kNanToken] = 1000;
  });
}

std::vector<Token> toy_prompt(int length, int family) {
  std::vector<Token> prompt(length);
  for (int i = 0; i < length; ++i) {
    prompt[i] = static_cast<Token>(ops::mix(family, i) % ToyDecoder::kThrowingToken);
  }
  return prompt;
}

Media toy_picture(int first, int height, int width, int family) {
  return {first,
          {1, height, width},
          std::make_shared<std::vector<std::byte>>(3, static_cast<std::byte>(family))};
}

Source toy_source(int positions, int family) {
  return {positions, toy_picture(0, 1, 1, family).content};
}

}  // namespace keel::test
