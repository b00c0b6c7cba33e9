#include "ops/key_rows.h"

#include <fmt/core.h>

#include <algorithm>

namespace keel::ops {

float KeyFormat::value(const std::byte* key, int i) const {
  if (i < coded) return to_float(reinterpret_cast<const E4M3*>(key)[i]) * scale_of(key, i);
  return get({const_cast<std::byte*>(key) + coded, dtype}, 0, i - coded);
}

void KeyFormat::store(std::span<const float> values, std::byte* key) const {
  for (int first = 0; first < coded; first += kGroup) {
    int magnitude = 0;
    for (const float value : values.subspan(first, kGroup))
      magnitude = std::max(magnitude, HeadCoder::magnitude_of(value));
    const int exponent = exponent_for(magnitude);
    key[scales_offset() + first / kGroup] = static_cast<std::byte>(exponent);
    for (int i = first; i < first + kGroup; ++i)
      key[i] = std::byte{code_of(values[i], exponent).bits};
  }
  visit(dtype, [&]<class T>(T) {
    std::ranges::transform(values.subspan(coded), reinterpret_cast<T*>(key + coded), from_float<T>);
  });
}

std::string KeyFormat::name() const {
  return fmt::format("{} {}", size,
                     coded > 0 ? fmt::format("e4m3+{}", name_of(dtype)) : name_of(dtype));
}

void HeadRecipe::apply(std::span<float> values, const float* gain, const float* angles,
                       std::byte* head) const {
  if (is_normed) {
    double squares = 0;
    for (const double value : values) squares += value * value;
    const auto scale = static_cast<float>(1 / std::sqrt(squares / format.size + epsilon));
    for (int i = 0; i < format.size; ++i) values[i] *= gain != nullptr ? scale * gain[i] : scale;
  }
  float turned[kMostValues];
  for (int i = 0; i < format.size; ++i)
    turned[i] = rotation.turned(values.data(), format.size, i, angles);
  format.store(std::span(turned).first(format.size), head);
}

}  // namespace keel::ops
