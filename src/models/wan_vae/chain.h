#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/plane_convolution.h"
#include "ops/activate.h"

namespace keel::models::wan_vae {

// Its gain is stored with `axes` more axes of one value.
layers::Norm channel_norm(layers::Loader& load, const std::string& name, int channels, int axes);

// Convolutions in a row. A picture that does not fit their buffers goes through in bands of lines,
// each with all the lines that it depends on, so the cuts change no bit.
class Chain {
 public:
  using Convolution = layers::PlaneConvolution;

  explicit Chain(layers::Loader& load);

  // With a `norm`, that and SiLU come first.
  void add(layers::Loader& load, const Convolution::Spec& spec, const std::string& norm = "");
  void add_residual_block(layers::Loader& load, const std::string& at, int inputs, int outputs);

  // What a buffer needs for bands of so many lines.
  std::size_t values_for(Size input, int band_lines) const;
  // Call it last. Chains that ask for the same share their buffers.
  void reserve(layers::Loader& load, std::size_t values);

  Size size_after(Size input) const;

  // `take` gets each band of the result, and must queue its use before it returns.
  void operator()(const layers::Plane& input, FunctionRef<void(const layers::Plane&)> take) const;

 private:
  struct Link {
    layers::Norm norm;
    std::optional<ops::Planned<ops::Norm>> normalize;
    Convolution convolve;
    int inputs;
  };

  // One link, or two with a way around them.
  struct Unit {
    std::vector<Link> links;
    std::optional<Convolution> shortcut;
  };

  // What a link takes for one band. The last of a band's cuts is its result.
  struct Cut {
    Size size;
    Range lines;
    int channels;
  };

  static Link load_link(layers::Loader& load, const Convolution::Spec& spec,
                        const std::string& norm);
  std::vector<Cut> cuts_for(Size input, Range band) const;
  layers::Plane plane_in(int buffer, const Cut& cut) const;
  layers::Plane run_band(layers::Plane plane, std::span<const Cut> cuts) const;
  layers::Plane activate(const Link& link, const layers::Plane& input, int buffer) const;

  int max_rows_;
  ops::Planned<ops::Activate> activate_;
  std::vector<Unit> units_;
  std::size_t buffer_values_ = 0;
  float* buffers_ = nullptr;  // three
};

}  // namespace keel::models::wan_vae
