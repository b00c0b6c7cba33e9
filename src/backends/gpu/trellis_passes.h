#pragma once

#include <algorithm>

#include "backends/gpu/pick_sort.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"
#include "base/function_ref.h"
#include "ops/trellis_set.h"

// What the Trellis kernels share: rotating the picks' inputs before their multiply, and its sums
// back into the output. Each is a pass of its own, or part of a multiply, with the same bits.
namespace keel::gpu {

// A team of 32 lanes rotates a block, with four neighbouring values each.
inline constexpr int kRotationThreads = 256;
inline constexpr int kRotationColumns = 4 * kRotationThreads;

__device__ __forceinline__ Quad rotate_block(Quad values) {
  static_assert(kTrellisBlock == 4 * 32);
  const auto [a, b, c, d] = values.at;
  values = {{(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)}};
  KEEL_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const float sign = (thread_index() & distance) == 0 ? 1 : -1;
    const Quad others = shuffle_xor(values, distance);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) values.at[i] = fmaf(values.at[i], sign, others.at[i]);
  }
  for (float& value : values.at) value *= 0.08838834764F;
  return values;
}

__device__ __forceinline__ Quad rotate_scaled(Quad inputs, float norm, const Quad& gains,
                                              const Quad& scales) {
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) inputs.at[i] = inputs.at[i] * norm * gains.at[i] * scales.at[i];
  return rotate_block(inputs);
}

// What an output takes beside its product.
struct OutputTerms {
  Quad scales;
  Quad bias;
  Quad before;
  float share;
  int row;
};

// Some of a call's picks, numbered from the first.
struct TrellisSlab {
  ops::Trellis::Spec spec;
  ops::Trellis::Args args;
  int first_pick;
  int picks;
  Matrix inputs;  // these two have a row for each
  Matrix sums;

  KEEL_HOST_DEVICE int weight_of(int pick) const {
    return ops::Trellis::weight_of(spec, args, first_pick + pick);
  }

  __device__ int output_row(int pick) const { return (first_pick + pick) / spec.picks_in_output(); }

  // Of one weight, which a row chooses at most once.
  int usual_picks() const { return ceil_div(picks, std::max(spec.experts, spec.choices)); }

  __device__ void prefetch_output_scales(int band) const {
    if (thread_index() < kTrellisBlock / 32) {
      prefetch_line(args.output_scales + band * kTrellisBlock + 32 * thread_index());
    }
  }

  // A block of kRotationThreads calls store(column, values) for a pick's rotated inputs, in runs of
  // kRotationColumns that start `stride` apart.
  template <class Store>
  __device__ __forceinline__ void rotate_row(int pick, int first, int stride, Store store) const {
    const int end = spec.weight.columns;
    const int row = spec.input_row(first_pick + pick);
    const float* scales = args.input_scales + weight_of(pick) * spec.weight.columns;
    const bool is_normed = spec.norm.kind != ops::NormKind::none;
    float norm = 1;
    // Two runs' loads and the norm's are under way together.
    for (int start = first; start < end; start += 2 * stride) {
      Quad loaded[2][3];
      KEEL_UNROLL
      for (int run = 0; run < 2; ++run) {
        const int column = start + run * stride + 4 * thread_index();
        loaded[run][0] = load_quad(scales, column, spec.inputs);
        loaded[run][1] =
            is_normed ? load_quad(args.norm.gain, column, spec.inputs) : Quad{{1, 1, 1, 1}};
        loaded[run][2] = load_quad(args.input, row, column, spec.inputs);
      }
      if (is_normed && start == first) norm = norm_of(row);
      KEEL_UNROLL
      for (int run = 0; run < 2; ++run) {
        const auto& [scale, gain, input] = loaded[run];
        const Quad values = rotate_scaled(input, norm, gain, scale);
        if (const int column = start + run * stride + 4 * thread_index(); column < end)
          store(column, values);
      }
    }
  }

  __device__ __forceinline__ Quad load_before(int row, int column) const {
    if (spec.epilogue == ops::Epilogue::none) return {};
    return load_quad(args.output, row, column, spec.outputs);
  }

  // `index` is the pick's weight. A caller that has what was there before leaves that out.
  __device__ __forceinline__ OutputTerms load_terms(int pick, int index, int column,
                                                    bool with_before = true) const {
    const int row = output_row(pick);
    return {load_quad(args.output_scales + index * spec.weight.rows, column, spec.outputs),
            load_quad(args.bias, column, spec.has_bias ? spec.outputs : 0),
            with_before ? load_before(row, column) : Quad{},
            spec.experts > 0 ? args.choices[first_pick + pick].weight : 1, row};
  }

  // From products that are rotated already.
  __device__ __forceinline__ Quad outputs_of(Quad values, const OutputTerms& terms) const {
    const ops::GateLimit limit = spec.limit;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i)
      values.at[i] = fmaf(values.at[i], terms.scales.at[i], terms.bias.at[i]);
    if (spec.epilogue == ops::Epilogue::add) {
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i)
        values.at[i] = fmaf(terms.share, values.at[i], terms.before.at[i]);
    } else if (spec.epilogue == ops::Epilogue::swiglu) {
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float gate = limit.of_gate(values.at[i]);
        values.at[i] = gate * (sigmoid(gate) * limit.of_up(terms.before.at[i]));
      }
    }
    return values;
  }

  __device__ __forceinline__ void store(int row, int column, const Quad& values) const {
    store_quad(args.output, row, column, spec.outputs, values);
  }

  // Those in turn, with any columns. Whole waves call this.
  __device__ __forceinline__ void finish(int pick, int index, int column,
                                         const Quad& products) const {
    const OutputTerms terms = load_terms(pick, index, column);
    store(terms.row, column, outputs_of(rotate_block(products), terms));
  }

  // The whole block calls this. A normed input is fp32.
  __device__ __forceinline__ float norm_of(int row) const {
    float squares = 0;
    for (int first = 4 * thread_index(); first < spec.inputs; first += 4 * kRotationColumns) {
      Quad loaded[4];
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        loaded[i] =
            load_quad(args.input.row<float>(row), first + i * kRotationColumns, spec.inputs);
      }
      for (const Quad& values : loaded) {
        for (const float value : values.at) squares = fmaf(value, value, squares);
      }
    }
    const float mean = reduce_block(squares, Sum()) / static_cast<float>(spec.inputs);
    return 1 / sqrtf(mean + spec.norm.epsilon);
  }
};

// Those of a set, with the same picks.
struct TrellisSlabs {
  TrellisSlab at[ops::TrellisSet::kMostParts];
  int count;
};

// A pass over the inputs has this grid: picks, by runs of columns, by slabs.
Grid input_pass_grid(const Gpu& gpu, const TrellisSlabs& slabs);

// Its kernel calls this, which calls store(slab, pick, column, values).
template <class Store>
__device__ __forceinline__ void rotate_own_inputs(const TrellisSlabs& slabs, Store store) {
  begin_kernel();
  const TrellisSlab& slab = slabs.at[blockIdx.z];
  if (slab.weight_of(blockIdx.x) < 0) return;
  slab.rotate_row(blockIdx.x, blockIdx.y * kRotationColumns, gridDim.y * kRotationColumns,
                  [&](int column, const Quad& values) { store(slab, blockIdx.x, column, values); });
}

// Cuts a slab's picks into lists of at most `most`. For experts, it takes the start of `scratch`.
SortedPicks list_picks(Gpu& gpu, const TrellisSlab& slab, int most, void* scratch);

// The places in one of those lists, for experts.
__device__ inline ExpertTile expert_list(const TrellisSlab& slab, const SortedPicks& lists,
                                         int list) {
  if (lists.tiles != nullptr) return lists.tiles[list];
  const int weight = slab.weight_of(list);
  return {max(weight, 0), list, weight < 0 ? 0 : 1};
}

// One of those lists, whose picks share a weight. Their order changes no bit.
template <int kMost>
struct PickList {
  int index;  // in the stack
  int count;
  int picks[kMost];

  __device__ const std::uint32_t* words(const TrellisSlab& slab) const {
    return slab.args.words + index * slab.spec.weight.words();
  }

  // The whole block calls this, on a list in shared memory.
  __device__ void fill(const TrellisSlab& slab, const SortedPicks& lists, int list) {
    const ExpertTile tile =
        slab.spec.experts > 0 ? expert_list(slab, lists, list)
                              : ExpertTile{0, list * kMost, min(slab.picks - list * kMost, kMost)};
    if (thread_index() == 0) {
      index = tile.expert;
      count = tile.picks;
    }
    if (const int place = tile.first + thread_index(); thread_index() < tile.picks)
      picks[thread_index()] = lists.tiles != nullptr ? lists.picks[place] : place;
    __syncthreads();
  }
};

// The passes, which fill a slab's inputs and empty its sums.
void rotate_inputs(Gpu& gpu, const TrellisSlabs& slabs);
void rotate_outputs(Gpu& gpu, const TrellisSlab& slab);

// Calls `body` for each slab of a call, with a row of floats for each pick's inputs. It leaves
// room for list_picks().
void for_slabs(const ops::Trellis::Spec& spec, const ops::Trellis::Args& args, void* scratch,
               FunctionRef<void(const TrellisSlab&)> body);

// What that needs.
std::size_t trellis_scratch_bytes(const ops::Trellis::Spec& spec, int max_rows);

}  // namespace keel::gpu
