#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "state/stage.h"

namespace keel {

// What the operator asks of a model that makes pictures.
struct PictureLimits {
  int pictures = 4;     // that take their steps together
  int tokens = 24'576;  // of a picture, its references and its prompt
  int seen_tokens = 0;  // of one reference, in the text encoder
  double memory_share = 1;
  bool offloads = false;                           // even if all weights fit
  std::size_t band_values = std::size_t{1} << 25;  // in each of the autoencoder's three buffers
};

// Stages that turn a brief into pixels. Each empty packet that goes in asks for a picture. One
// comes out after every step, and those with a preview or the result have red, green and blue from
// -1 to 1.
class PictureModel {
 public:
  static constexpr int kTokenSide = 16;  // in pixels, as are the next two
  static constexpr int kLongestSide = 4096;
  static constexpr int kMostPixels = 2048 * 2048;
  static constexpr int kUsualPixels = 1024 * 1024;
  static constexpr int kMostEncodedTokens = 4608;

  // What the model was trained with.
  struct Habits {
    std::string_view opening;  // of a prompt, before its pictures
    int dropped_tokens = 0;    // that only the encoder sees
    int longest_prompt = 1024;
    int steps = 50;
    std::string_view negative_prompt = " ";
    int least_references = 0;
    int most_references = 0;
    bool numbers_references = false;
    int seen_pixels = 0;  // if the encoder sees a reference at another size
    // Sizes come from a list, and a reference is cropped to the picture's.
    bool has_buckets = false;
  };

  struct Info {
    Habits habits;
    int vocabulary = 0;
    int most_tokens = 0;
  };

  virtual ~PictureModel() = default;

  virtual Info info() const = 0;
  virtual std::vector<Stage*> stages() = 0;

  // All that any rank but the first does. It returns when the first one's model ends.
  virtual void follow() = 0;
};

}  // namespace keel
