#pragma once

#include "media/picture.h"

namespace keel::media {

// Antialiased bicubic resampling. The result is PyTorch's for 8-bit values, to the bit.
Picture resize(Picture picture, Size size);

}  // namespace keel::media
