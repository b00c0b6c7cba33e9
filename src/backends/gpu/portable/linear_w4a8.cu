// 4-bit integers times int8 inputs, four products to an instruction.

#include "backends/gpu/byte_rows.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/portable/strip_product.h"

namespace keel::gpu::portable {
namespace {

using ops::Linear;

struct W4a8Call {
  PackedWeight weight;
  ByteRows<std::int8_t> input;
  LinearOutput output;
};

// `group` is counted along the row.
template <WeightFormat kFormat>
__device__ __forceinline__ void add_group(const ByteRows<std::int8_t>& input,
                                          const StripLane<kFormat>& weights, int half, int group,
                                          float (&sums)[kTileTokens][2]) {
  const int part = thread_index() % 4;
  const Words4 numbers = weights.signed_bytes(half);
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens; ++i) {
    const int token = blockIdx.y * kTileTokens + i;
    const auto word = [&](int run) {
      return reinterpret_cast<const std::uint32_t*>(input.run(2 * group + run, token))[part];
    };
    const GroupScale own =
        input.scales(group / kSpanGroups)[group_scale_index(token, group % kSpanGroups)];
    KEEL_UNROLL
    for (int row = 0; row < 2; ++row) {
      const int value = 16 * half + 2 * row;
      const int dot =
          dot_bytes(numbers.at[row], word(0), dot_bytes(numbers.at[2 + row], word(1), 0));
      sums[i][row] = fmaf(static_cast<float>(dot) * weights.scale(value), own.scale, sums[i][row]);
      if constexpr (coding_of(kFormat).has_min) {
        if (part == 0) sums[i][row] = fmaf(weights.min(value), own.sum, sums[i][row]);
      }
    }
  }
}

// The grid is strips by tiles of tokens.
template <WeightFormat kFormat, class T>
__global__ void __launch_bounds__(kStripThreads) linear_dots(const W4a8Call call) {
  begin_kernel();
  float sums[kTileTokens][2] = {};
  for_strip_blocks<kFormat>(call.weight, blockIdx.x, [&](const auto& weights, int across) {
    add_group(call.input, weights, 0, 2 * across, sums);
    add_group(call.input, weights, 1, 2 * across + 1, sums);
  });
  float tile[1][4] = {};
  if (!join_teams(sums, tile)) return;
  call.output.write<T>(tile, blockIdx.x, blockIdx.y * kTileTokens, thread_index());
}

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const W4a8Call call{{static_cast<const std::byte*>(args.weight), spec.weight},
                      prepare_bytes<std::int8_t>(gpu, spec, args, scratch),
                      {spec, args}};
  visit_w4a8_types(spec, [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
    launch(gpu, linear_dots<kFormat, T>,
           {.x = ceil_div(spec.weight.rows, kStripRows),
            .y = ceil_div(args.input.rows, kTileTokens),
            .threads = kStripThreads},
           call);
  });
}

}  // namespace

ops::Kernel<Linear> w4a8_linear(Gpu& gpu) {
  return {"portable_w4a8", on(gpu, run),
          [](const Linear::Spec& spec, ops::Lane lane) {
            return byte_rows_objection(spec, lane, is_int4(spec.weight.format));
          },
          byte_rows_scratch};
}

}  // namespace keel::gpu::portable
