// EXL3 for dense prompt rows. Bands of the weight are unpacked into scratch memory, once for all
// rows, and a linear kernel does the rest. Its sums go left to right, so it changes no bit how many
// bands or parts it takes at once.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/trellis_unpack.h"
#include "backends/gpu/portable/kernels.h"
#include "base/units.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;
using ops::Trellis;
using ops::TrellisSet;
using Parts = std::span<const Trellis::Spec>;

// For the bands in hand.
constexpr std::size_t kMostBytes = 240 * kMiB;

int sides_of(Parts parts) { return TrellisSet::is_gated(parts) ? 2 : 1; }

// The parts as one linear.
Linear::Spec linear_of(Parts parts) {
  const Trellis::Spec& last = parts.back();
  Linear::Spec spec{.weight = {format_of(last.served), 0, last.inputs},
                    .served = last.served,
                    .norm = last.norm,
                    .epilogue = last.epilogue};
  for (const Trellis::Spec& part : parts) {
    spec.weight.rows += part.outputs;
    spec.has_bias |= part.has_bias;
  }
  if (last.epilogue == ops::Epilogue::swiglu) spec.limit = last.limit;
  return spec;
}

// Of that linear's, with their bias.
std::size_t row_bytes(const Linear::Spec& spec) {
  return size_of(spec.served) * spec.weight.columns + sizeof(float);
}

int most_rows(const Linear::Spec& spec, int sides) {
  const int band = sides * kTrellisBlock;
  return band * std::max(static_cast<int>(kMostBytes / row_bytes(spec)) / band, 1);
}

std::size_t scratch_bytes(const TrellisSet::Spec& set, int max_rows) {
  const Linear::Spec spec = linear_of(set.parts);
  int rows = 0;
  for (const Trellis::Spec& part : set.parts) rows += part.weight.rows;
  return portable::prepared_bytes(spec, max_rows) +
         row_bytes(spec) * std::min(rows, most_rows(spec, sides_of(set.parts)));
}

// `input` is normed already, and the output goes on from the first part's.
void multiply(Gpu& gpu, const ops::Kernel<Linear>& linear, Parts parts, const Trellis::Args* args,
              const Matrix& input, std::byte* scratch) {
  Linear::Spec spec = linear_of(parts);
  spec.norm = {};
  spec.output = args->output.dtype;
  const int sides = sides_of(parts);
  const int rows = spec.weight.rows;
  const int height =
      round_up(ceil_div(rows, ceil_div(rows, most_rows(spec, sides))), sides * kTrellisBlock);
  TrellisBands bands{.sides = sides, .blocks = scratch};
  std::ranges::copy(parts, bands.specs);
  std::copy_n(args, parts.size(), bands.args);
  for (int first = 0; first < rows; first += height) {
    spec.weight.rows = std::min(height, rows - first);
    bands.first_band = first / (sides * kTrellisBlock);
    bands.layout = {scratch, spec.weight};
    bands.bias = reinterpret_cast<float*>(scratch + bands.layout.bytes());
    unpack(gpu, bands);
    // These inputs need no preparing, and so no scratch.
    linear.run(spec,
               {.weight = scratch,
                .bias = bands.bias,
                .input = input,
                .output = args->output.slice_columns(first / sides, spec.output_columns())},
               nullptr);
  }
}

// Whether part i's bands and its output go on where those of the part before it end.
bool continues(Parts parts, const TrellisSet::Args& args, std::size_t i) {
  const Trellis::Spec& before = parts[i - 1];
  const Matrix& left = args.parts.at(i - 1).output;
  const Matrix& right = args.parts.at(i).output;
  return before.outputs == before.weight.rows && before.epilogue == parts[i].epilogue &&
         left.dtype == right.dtype && left.stride == right.stride &&
         static_cast<std::byte*>(left.data) + size_of(left.dtype) * before.outputs == right.data;
}

void run(Gpu& gpu, const ops::Kernel<Linear>& linear, const TrellisSet::Spec& set,
         const TrellisSet::Args& args, void* scratch) {
  const Parts parts(set.parts);
  const Linear::Spec whole = linear_of(parts);
  const Matrix input = portable::prepare_input(
      gpu, whole, {.norm = args.parts[0].norm, .input = args.parts[0].input}, scratch);
  for (std::size_t first = 0, end = 0; first < parts.size(); first = end) {
    end += sides_of(parts);
    while (end < parts.size() && continues(parts, args, end)) ++end;
    multiply(gpu, linear, parts.subspan(first, end - first), &args.parts.at(first), input,
             static_cast<std::byte*>(scratch) + portable::prepared_bytes(whole, input.rows));
  }
}

std::string_view objection(const ops::Kernel<Linear>& linear, const TrellisSet::Spec& set,
                           ops::Lane lane) {
  const Trellis::Spec& first = set.parts[0];
  if (first.experts > 0) return ops::kOtherLane;
  const std::string_view found = linear.objection(linear_of(set.parts), lane);
  if (!found.empty()) return found;
  const bool has_pairs = sides_of(set.parts) == 2 && first.outputs % ops::kGateRun == 0;
  for (const Trellis::Spec& part : set.parts) {
    if (part.weight.codebook != first.weight.codebook) return "needs parts of one codebook";
    if (part.epilogue == ops::Epilogue::swiglu && !has_pairs)
      return "needs whole runs of gate and up rows";
  }
  return "";
}

}  // namespace

ops::Kernel<TrellisSet> unpacked_trellis(Gpu& gpu, const ops::Kernel<Linear>& linear) {
  return {linear.name,
          [&gpu, linear](const TrellisSet::Spec& spec, const TrellisSet::Args& args,
                         void* scratch) { run(gpu, linear, spec, args, scratch); },
          std::bind_front(objection, linear), scratch_bytes};
}

}  // namespace keel::gpu::nvidia
