#pragma once

#include <cstddef>
#include <span>

namespace keel::media {

enum class SampleType { u8, s16, s24, s32, s64, f32, f64 };

// Adds `weight` times one channel, whose samples lie `stride` bytes apart, to `mono`.
void add_channel(SampleType type, const std::byte* first, std::size_t stride, float weight,
                 std::span<float> mono);

}  // namespace keel::media
