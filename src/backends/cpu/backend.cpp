#include "backends/cpu/backend.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "ops/activate.h"
#include "ops/context_means.h"
#include "ops/copy_pages.h"
#include "ops/dilated_convolution.h"
#include "ops/filter_columns.h"
#include "ops/gather.h"
#include "ops/keep.h"
#include "ops/keep_signal.h"
#include "ops/modulate.h"
#include "ops/moments.h"
#include "ops/ngram_gate.h"
#include "ops/ngram_rows.h"
#include "ops/relative_attention.h"
#include "ops/rope_angles.h"
#include "ops/score_route.h"
#include "ops/shift.h"
#include "ops/stream_gates.h"
#include "ops/stream_read.h"
#include "ops/stream_write.h"
#include "ops/summarize.h"
#include "ops/turn_heads.h"
#include "ops/unfold.h"
#include "ops/unfold_plane.h"
#include "runtime/host_device.h"

namespace keel::cpu {
namespace {

struct InstructionSet {
  const char* name;
  const Routines& routines;
  std::string_view objection;  // empty if this processor can run it
};

#if defined(__x86_64__)
InstructionSet avx2() {
  // Not every compiler's __builtin_cpu_supports knows F16C.
  unsigned int unused = 0;
  unsigned int features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  const bool usable =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features & bit_F16C) != 0;
  return {"avx2", kAvx2Routines, usable ? "" : "this processor lacks AVX2, FMA or F16C"};
}

InstructionSet avx512() {
  const bool usable = avx2().objection.empty() && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return {"avx512", kAvx512Routines, usable ? "" : "this processor lacks AVX-512"};
}

InstructionSet avx512_vnni() {
  const bool usable = avx512().objection.empty() && __builtin_cpu_supports("avx512vnni");
  return {"avx512_vnni", kAvx512VnniRoutines, usable ? "" : "this processor lacks AVX-512 VNNI"};
}

InstructionSet avx512_bf16() {
  const bool usable = avx512_vnni().objection.empty() && __builtin_cpu_supports("avx512bf16");
  // Zen does twice as many products this way. Intel's cores are not known to gain.
  const char* slower = __builtin_cpu_is("amd") ? "" : "has been timed only on AMD's processors";
  return {"avx512_bf16", kAvx512Bf16Routines,
          usable ? slower : "this processor lacks AVX-512 BF16"};
}

InstructionSet avx512_vbmi() {
  const bool usable = avx512_vnni().objection.empty() && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vbmi2");
  return {"avx512_vbmi", kAvx512VbmiRoutines, usable ? "" : "this processor lacks AVX-512 VBMI2"};
}

InstructionSet avx512_fp16() {
  // Not every compiler's __builtin_cpu_supports knows it.
  constexpr unsigned int kFp16 = 1U << 23;
  unsigned int unused = 0;
  unsigned int features = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
  const bool usable = avx512_vbmi().objection.empty() && (features & kFp16) != 0;
  return {"avx512_fp16", kAvx512Fp16Routines, usable ? "" : "this processor lacks AVX-512 FP16"};
}

InstructionSet avx512_zen() {
  const InstructionSet needed = avx512_vbmi();
  const char* slower = __builtin_cpu_is("amd") ? "" : "is faster only on AMD's processors";
  return {"avx512_zen", kAvx512ZenRoutines, needed.objection.empty() ? slower : needed.objection};
}
#elif defined(__aarch64__)
InstructionSet neon() {
  const bool usable = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return {"neon", kNeonRoutines, usable ? "" : "this processor lacks NEON's dot products"};
}
#endif

// For ops too light to gain from threads or vectors.
template <class Op>
ops::Kernel<Op> twin_kernel() {
  return {.run = [](const auto& spec, const auto& args, void*) { Op::twin(spec, args); }};
}

// For those that gain only from threads.
template <class Op>
ops::Kernel<Op> row_twin_kernel(ThreadPool& pool) {
  return {.run = [&pool](const auto& spec, const auto& args, void*) {
    int grain = 1;
    if constexpr (requires { Op::kRowsAtOnce; }) grain = Op::kRowsAtOnce;
    for_each_in_runs(pool, args.rows(), grain,
                     [&](int row, int) { Op::twin_row(spec, args, row); });
  }};
}

class CpuBackend final : public ops::Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {
#if defined(__x86_64__)
    add(avx512_zen(), trellis_kernel({pool, kAvx512ZenRoutines}));
    add(avx512_fp16(), trellis_kernel({pool, kAvx512Fp16Routines}));
    add(avx512_vbmi(), trellis_kernel({pool, kAvx512VbmiRoutines}));
    add_vector_kernels(avx512_bf16());
    add_vector_kernels(avx512_vnni());
    add_vector_kernels(avx512());
    add_vector_kernels(avx2());
#elif defined(__aarch64__)
    add_vector_kernels(neon());
#endif
    const InstructionSet portable{"portable", kPortableRoutines};
    add_vector_kernels(portable);
    add(portable, twin_kernel<ops::CopyPages>());
    add(portable, embed_kernel(pool));
    add(portable, twin_kernel<ops::Gather>());
    add(portable, twin_kernel<ops::RopeAngles>());
    add(portable, route_kernel(pool));
    add(portable, twin_kernel<ops::Shift>());
    add_row_twins<ops::DilatedConvolution, ops::Keep, ops::NgramGate, ops::NgramRows,
                  ops::ScoreRoute, ops::StreamGates, ops::StreamRead, ops::StreamWrite,
                  ops::Summarize, ops::TurnHeads>(portable);
    add_row_twins<ops::Activate, ops::ContextMeans, ops::FilterColumns, ops::KeepSignal,
                  ops::Moments, ops::RelativeAttention, ops::Unfold>(portable);
    add_row_twins<ops::Modulate, ops::UnfoldPlane>(portable);
  }

  Device& device() override { return device_; }
  DType activation_dtype(DType) const override { return DType::f32; }

  std::size_t packed_bytes(const ops::WeightShape& shape) const override {
    return panel_count(shape) * panel_bytes(shape);
  }

  void pack(const WeightSource& source, void* packed) override {
    pack_weight(pool_, source, packed);
  }

  void place(const WeightSource& source, void* into) override { place_rows(pool_, source, into); }

 private:
  void add_vector_kernels(const InstructionSet& set) {
    const Machine machine{pool_, set.routines};
    add(set, attention_kernel(machine));
    add(set, attention_weights_kernel(machine));
    add(set, cache_write_kernel(machine));
    add(set, delta_rule_kernel(machine));
    add(set, experts_kernel(machine));
    add(set, linear_kernel(machine));
    add(set, low_rank_kernel(machine));
    add(set, norm_kernel(machine));
    add(set, pick_blocks_kernel(machine));
    add(set, sample_kernel(machine));
    add(set, score_kernel(machine));
    add(set, shortlist_kernel(machine));
    add(set, sparse_attention_kernel(machine));
    add(set, trellis_kernel(machine));
  }

  template <class... Ops>
  void add_row_twins(const InstructionSet& set) {
    (add(set, row_twin_kernel<Ops>(pool_)), ...);
  }

  template <class Op>
  void add(const InstructionSet& set, ops::Kernel<Op> kernel) {
    kernel.name = set.name;
    if (!set.objection.empty()) {
      kernel.objection = [why = set.objection](const auto&, ops::Lane) { return why; };
    }
    kernels().add(std::move(kernel));
  }

  ThreadPool& pool_;
  HostDevice device_{"cpu"};
};

}  // namespace

std::unique_ptr<ops::Backend> make_backend(ThreadPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

}  // namespace keel::cpu
