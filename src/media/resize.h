#pragma once

#include "media/picture.h"

namespace keel::media {

// All are antialiased. The first gives PyTorch's 8-bit values to the bit, and the others Pillow's.
enum class Resampling { bicubic, bilinear, lanczos };

Picture resize(Picture picture, Size size, Resampling resampling = Resampling::bicubic);

// Scales it to cover `size`, and keeps the middle.
Picture resize_and_crop(Picture picture, Size size, Resampling resampling);

}  // namespace keel::media
