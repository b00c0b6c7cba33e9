// The resident linear on Hopper's FP8 units, for FP8 weights and for 4-bit ones. Scaling int8
// groups of 32 would take longer here than multiplying them in 16 bits.

#include "backends/gpu/nvidia/byte_stage.h"
#include "backends/gpu/nvidia/e4m3_span.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/resident_linear.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

template <WeightFormat kFormat, int kTokens>
struct E4m3Stage : ByteStage<kFormat, E4M3, kTokens> {
  using S = ByteStage<kFormat, E4M3, kTokens>;

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  template <class T>
  __device__ __forceinline__ static void multiply(const Ring<S::kBytes>& ring, int count,
                                                  typename S::Sums& sums, TokenBox box) {
    constexpr int kTiles = 16;  // whose products the registers hold beside the sums
    E4m3Span weights(S::blocks_of(ring.stage(), count).at);
    pin(weights.groups);
    KEEL_UNROLL
    for (int first = 0; first < S::kTiles; first += kTiles) {
      const std::uint64_t tokens = describe_rows(box.rows) + first * (kSwizzleBytes / 16);
      float products[kTiles][4];
      begin_wgmma();
      wgmma_e4m3<false>(products, weights.groups[0], tokens);
      KEEL_UNROLL
      for (int i = 1; i < kSpanGroups; ++i)
        wgmma_e4m3<true>(products, weights.groups[i], tokens + 2 * i);
      commit_wgmma();
      await_wgmma<0>();
      pin(products);
      if (first + kTiles == S::kTiles) ring.drained().arrive();
      KEEL_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) weights.add(products[tile], sums[0][first + tile]);
      pin(sums);
    }
  }
#endif
};

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const ByteBoxes<E4M3> input{prepare_bytes<E4M3>(gpu, spec, args, scratch)};
  const auto start = [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
    launch_resident<T, E4m3Stage<kFormat, 256>, E4m3Stage<kFormat, 128>>(
        gpu, spec, args, /*overhead_tokens=*/96, [&](int, int) { return input; });
  };
  if (spec.weight.format != WeightFormat::fp8) return visit_w4a8_types(spec, start);
  const Format<WeightFormat::fp8> fp8;
  spec.served == DType::f16 ? start(fp8, F16{}) : start(fp8, BF16{});
}

ops::Kernel<Linear> kernel_for(Gpu& gpu, const char* name, bool (*suits)(WeightFormat)) {
  return {name, on(gpu, run),
          [&gpu, suits](const Linear::Spec& spec, ops::Lane lane) {
            const std::string_view objection =
                byte_rows_objection(spec, lane, suits(spec.weight.format));
            return objection.empty() ? warpgroup_objection(gpu, spec) : objection;
          },
          byte_rows_scratch};
}

}  // namespace

ops::Kernel<Linear> wgmma_w8a8_linear(Gpu& gpu) {
  return kernel_for(gpu, "wgmma_w8a8",
                    [](WeightFormat format) { return format == WeightFormat::fp8; });
}

ops::Kernel<Linear> wgmma_w4a8_linear(Gpu& gpu) { return kernel_for(gpu, "wgmma_w4a8", is_int4); }

}  // namespace keel::gpu::nvidia
