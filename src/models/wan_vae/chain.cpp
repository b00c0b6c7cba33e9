#include "models/wan_vae/chain.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"
#include "layers/flat_batch.h"

namespace keel::models::wan_vae {
namespace {

using layers::Plane;

constexpr int kBuffers = 3;

}  // namespace

layers::Norm channel_norm(layers::Loader& load, const std::string& name, int channels, int axes) {
  TensorSpec gain{name + ".gamma", channels, 1, TensorRole::gain};
  gain.shape.assign(1 + axes, 1);
  gain.shape[0] = channels;
  return {{ops::NormKind::rms, 1e-24F}, load.vector({{gain}})};
}

Chain::Chain(layers::Loader& load)
    : max_rows_(load.max_rows()), activate_(load.select<ops::Activate>({})) {}

auto Chain::load_link(layers::Loader& load, const Convolution::Spec& spec, const std::string& norm)
    -> Link {
  Link link{.convolve = {load, spec}, .inputs = spec.inputs};
  if (norm.empty()) return link;
  link.norm = channel_norm(load, norm, spec.inputs, 3);
  link.normalize = load.select<ops::Norm>({link.norm.spec(), spec.inputs});
  return link;
}

void Chain::add(layers::Loader& load, const Convolution::Spec& spec, const std::string& norm) {
  units_.push_back({{load_link(load, spec, norm)}});
}

void Chain::add_residual_block(layers::Loader& load, const std::string& at, int inputs,
                               int outputs) {
  add(load, {at + "conv1", inputs, outputs}, at + "norm1");
  Unit& unit = units_.back();
  if (inputs != outputs) unit.shortcut = {load, {at + "conv_shortcut", inputs, outputs, 1}};
  unit.links.push_back(
      load_link(load, {.name = at + "conv2", .inputs = outputs, .outputs = outputs, .adds = true},
                at + "norm2"));
}

void Chain::reserve(layers::Loader& load, std::size_t values) {
  buffer_values_ = round_up(values, 64);
  buffers_ = load.array<float>("bands of pixels", kBuffers, buffer_values_);
}

Size Chain::size_after(Size input) const {
  for (const Unit& unit : units_) input = unit.links[0].convolve.size_after(input);
  return input;
}

auto Chain::cuts_for(Size input, Range band) const -> std::vector<Cut> {
  std::vector<const Convolution*> convolutions;
  std::vector<Cut> cuts;
  for (const Unit& unit : units_) {
    for (const Link& link : unit.links) {
      convolutions.push_back(&link.convolve);
      cuts.push_back({.size = input, .channels = link.inputs});
      input = link.convolve.size_after(input);
    }
  }
  cuts.push_back({input, band, convolutions.back()->outputs()});
  for (std::size_t i = convolutions.size(); i-- > 0;)
    cuts[i].lines = convolutions[i]->needs(cuts[i + 1].lines, cuts[i].size);
  return cuts;
}

// How far a band reaches depends on where it starts.
std::size_t Chain::values_for(Size input, int band_lines) const {
  const int height = size_after(input).height;
  std::size_t most = 0;
  for (int first = 0; first < height; first += band_lines) {
    for (const Cut& cut : cuts_for(input, {first, std::min(band_lines, height - first)}))
      most = std::max(most, std::size_t{1} * cut.lines.count * cut.size.width * cut.channels);
  }
  return most;
}

void Chain::operator()(const Plane& input, FunctionRef<void(const Plane&)> take) const {
  const int height = size_after(input.size).height;
  int lines = height;
  for (int bands = 2; lines > 1 && values_for(input.size, lines) > buffer_values_; ++bands)
    lines = std::min(lines - 1, ceil_div(height, bands));
  require(values_for(input.size, lines) <= buffer_values_, "the picture is too wide");
  for (int first = 0; first < height; first += lines)
    take(run_band(input, cuts_for(input.size, {first, std::min(lines, height - first)})));
}

Plane Chain::plane_in(int buffer, const Cut& cut) const {
  return Plane::in(buffers_ + buffer % kBuffers * buffer_values_, cut.size, cut.lines,
                   cut.channels);
}

// A unit reads buffer `own`, works in the one after next, and leaves its result in the next.
Plane Chain::run_band(Plane plane, std::span<const Cut> cuts) const {
  for (int own = 0; const auto& [links, shortcut] : units_) {
    const Plane input = plane.only(cuts[0].lines);
    plane = plane_in(own + 1, cuts[links.size()]);
    if (links.size() == 1) {
      links[0].convolve(activate(links[0], input, own + 2), plane);
    } else {
      const Plane inner = plane_in(own + 2, cuts[1]);
      links[0].convolve(activate(links[0], input, own + 1), inner);
      if (shortcut) (*shortcut)(input, plane);
      for (const layers::Slab& slab :
           layers::cut_slabs(shortcut ? 0 : plane.values.rows, max_rows_)) {
        activate_({ops::Activate::Function::identity, slab.of(input.only(plane.lines).values),
                   slab.of(plane.values)});
      }
      links[1].convolve(activate(links[1], inner, own + 2), plane);
    }
    cuts = cuts.subspan(links.size());
    ++own;
  }
  return plane;
}

Plane Chain::activate(const Link& link, const Plane& input, int buffer) const {
  if (!link.normalize) return input;
  const Plane output = plane_in(buffer, {input.size, input.lines, link.inputs});
  for (const layers::Slab& slab : layers::cut_slabs(input.values.rows, max_rows_)) {
    const Matrix rows = slab.of(output.values);
    (*link.normalize)({link.norm.weights(), slab.of(input.values), rows});
    activate_({ops::Activate::Function::silu, rows, rows});
  }
  return output;
}

}  // namespace keel::models::wan_vae
