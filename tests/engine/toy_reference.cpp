#include "engine/toy_reference.h"

#include <algorithm>
#include <cmath>

#include "engine/toy_line.h"

namespace keel::test {

Value run_layer(StateKind kind, Value input, int position, int encoder_tokens,
                FunctionRef<Value&(int)> at) {
  if (kind == StateKind::slot) return at(0) = blend(at(0), input);
  int first = 0;
  int end = position + 1;
  if (kind == StateKind::encoder) {
    end = encoder_tokens;
  } else {
    if (kind == StateKind::window) first = std::max(end - ToyDecoder::kWindow, 0);
    at(position) = input;
  }
  for (int i = first; i < end; ++i) input = blend(input, at(i));
  return input;
}

Value add_axes(Value input, const std::int32_t* axes) {
  for (const int position : std::span(axes, ops::kRopeAxes)) input = blend(input, position);
  return input;
}

Value digest_of(const Source& source) {
  Value value = source.positions;
  for (const std::byte part : *source.content) value = blend(value, static_cast<Value>(part));
  return value;
}

Value source_entry(Value digest, int position) {
  return position == 0 ? digest : blend(digest, position);
}

float alignment_weight(Value hidden, int head, int position) {
  return static_cast<float>(blend(blend(hidden, head), position));
}

Value picture_row(const Media& media, int row) {
  Value value = add_axes(row, media.grid.data());
  for (const std::byte part : *media.content) value = blend(value, static_cast<Value>(part));
  return value;
}

void write_logits(float hidden, float* logits) {
  for (Token token = 0; token < ToyDecoder::kVocabulary; ++token) {
    const bool drawable = token < ToyDecoder::kThrowingToken;
    logits[token] = std::isnan(hidden) ? NAN
                    : drawable         ? 4 * ops::uniform_noise(static_cast<Value>(hidden), token)
                                       : -1000;
  }
}

Reference::Reference(std::span<const StateSpec> layers, int encoder_tokens, Value source_digest)
    : layers_(layers), encoder_tokens_(encoder_tokens), states_(layers.size()) {
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    if (layers[layer].kind != StateKind::encoder) continue;
    for (int i = 0; i < encoder_tokens; ++i)
      states_[layer].push_back(source_entry(source_digest, i));
  }
}

Value Reference::feed(Value input, int flavour) {
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    std::vector<Value>& state = states_[layer];
    state.resize(std::max(position_ + 1, encoder_tokens_));
    input = run_layer(layers_[layer].kind, blend(input, flavour), position_, encoder_tokens_,
                      [&](int position) -> Value& { return state[position]; });
  }
  ++position_;
  return input;
}

Transcript expected_of(const Request& request, const DecoderInfo& model, bool two_lanes) {
  Transcript transcript;
  const int positions = request.source ? request.source->positions : 0;
  Line prompted{&request,
                {std::span(model.states).first(model.layers), positions,
                 request.source ? digest_of(*request.source) : 0},
                model.wants_axes};
  prompted.feed_prompt(two_lanes ? 1 : 0, transcript);
  for (const Value hidden : prompted.outputs) {
    for (int i = 0; request.align && i < model.alignment_heads * positions; ++i) {
      transcript.alignment.push_back(alignment_weight(hidden, i / positions, i % positions));
    }
  }
  if (request.max_tokens == 0) return transcript;
  if (request.beams) {
    search_beams(prompted, transcript);
    return transcript;
  }
  for (int choice = 0; choice < request.choices; ++choice) {
    Line line = prompted;
    while (!transcript.choices[choice].finish) {
      const TokenDone event = line.draw(choice);
      transcript.add(event);
      line.feed_text(event.token, 0);
    }
  }
  return transcript;
}

}  // namespace keel::test
