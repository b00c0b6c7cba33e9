#include "media/audio/mix.h"

#include <cstdint>
#include <cstring>

namespace keel::media {
namespace {

template <class T>
float load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return static_cast<float>(value);
}

}  // namespace

void add_channel(SampleType type, const std::byte* first, std::size_t stride, float weight,
                 std::span<float> mono) {
  const auto add = [&](float step, auto level_at) {
    for (std::size_t i = 0; i < mono.size(); ++i) {
      mono[i] += level_at(first + i * stride) * (step * weight);
    }
  };
  switch (type) {
    case SampleType::u8:
      return add(0x1p-7F, [](const std::byte* at) { return load<std::uint8_t>(at) - 128; });
    case SampleType::s16: return add(0x1p-15F, load<std::int16_t>);
    case SampleType::s24:
      return add(0x1p-23F, [](const std::byte* at) {
        return load<std::uint8_t>(at) + 256 * load<std::int16_t>(at + 1);
      });
    case SampleType::s32: return add(0x1p-31F, load<std::int32_t>);
    case SampleType::s64: return add(0x1p-63F, load<std::int64_t>);
    case SampleType::f32: return add(1, load<float>);
    case SampleType::f64: return add(1, load<double>);
  }
}

}  // namespace keel::media
