#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.h"
#include "base/size.h"
#include "state/media.h"

namespace keel {

// What a model is told of the picture that it is to make.
struct PictureBrief {
  // A picture to start from.
  struct Reference {
    Media seen;  // by the text encoder, at one place in every prompt
    Size size;
    std::vector<std::uint8_t> rgb;
  };

  Size size;
  int steps = 1;
  int previews = 0;
  float guidance = 1;
  std::vector<std::vector<Token>> prompts;  // the wish and, with guidance, what to steer away from
  std::vector<Reference> references;
};

}  // namespace keel
