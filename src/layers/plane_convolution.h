#pragma once

#include <optional>
#include <string>

#include "layers/linear.h"
#include "ops/unfold_plane.h"

namespace keel::layers {

// Some lines of a picture on the device, with a row of fp32 channels for each pixel.
struct Plane {
  static Plane in(float* memory, Size size, Range lines, int channels) {
    return {{memory, DType::f32, lines.count * size.width, channels, channels}, size, lines};
  }

  Plane only(Range kept) const {
    return {values.slice_rows((kept.first - lines.first) * size.width, kept.count * size.width),
            size, kept};
  }

  Matrix values;
  Size size;  // of the whole picture
  Range lines;
};

// A convolution over 3 by 3 pixels, or over one.
class PlaneConvolution {
 public:
  using Scaling = ops::UnfoldPlane::Scaling;

  struct Spec {
    std::string name;
    int inputs = 0;
    int outputs = 0;
    int side = ops::UnfoldPlane::kSide;
    // It is stored for video, as deep as it is wide. It is causal, so a picture meets its last
    // frame.
    bool has_frames = true;
    Scaling scaling = Scaling::none;
    bool adds = false;       // to what the output holds
    bool is_turned = false;  // its filter's last two axes are the picture's columns and then lines
  };

  PlaneConvolution(Loader& load, const Spec& spec);

  int outputs() const { return multiply_.outputs(); }
  Size size_after(Size input) const;
  // The input's lines that these of the output depend on.
  Range needs(Range lines, Size input) const;

  void operator()(const Plane& input, const Plane& output) const;

 private:
  Linear multiply_;
  int max_rows_;
  std::optional<ops::Planned<ops::UnfoldPlane>> unfold_;
  Matrix unfolded_;
};

}  // namespace keel::layers
