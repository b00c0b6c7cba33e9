#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/transcript.h"
#include "ops/noise.h"

// The toy model's arithmetic, and the model itself on plain arrays.
namespace keel::test {

using Value = std::uint32_t;  // 24 bits, so that a float holds it

inline Value blend(Value a, Value b) { return ops::mix(a, b) >> 40; }

// `at(position)` is that position's entry, or the slot.
Value run_layer(StateKind kind, Value input, int position, int encoder_tokens,
                FunctionRef<Value&(int)> at);
Value add_axes(Value input, const std::int32_t* axes);
// What an encoder state holds follows from this and the position.
Value digest_of(const Source& source);
Value source_entry(Value digest, int position);
// `hidden` is what the last layer made of the row.
float alignment_weight(Value hidden, int head, int position);
Value picture_row(const Media& media, int row);
void write_logits(float hidden, float* logits);

// Takes a row at a time.
class Reference {
 public:
  Reference(std::span<const StateSpec> layers, int encoder_tokens, Value source_digest);

  // Gives what the last layer makes of the row.
  Value feed(Value input, int flavour);

 private:
  std::span<const StateSpec> layers_;
  int encoder_tokens_;
  int position_ = 0;
  std::vector<std::vector<Value>> states_;
};

// What the request must give, worked out with no engine, cache or batch.
Transcript expected_of(const Request& request, const DecoderInfo& model, bool two_lanes);

}  // namespace keel::test
