#include <cmath>
#include <numeric>
#include <optional>

#include "attention_problem.h"
#include "ops/plan.h"

namespace keel::test {
namespace {

using enum Size;
using enum ops::AttentionKind;
using ops::Attention;
using ops::CacheWrite;
using ops::Lane;
using AttentionKernel = ops::Kernel<Attention>;

struct Heads {
  ops::AttentionKind kind;
  int query_heads;
  int kv_heads;
  int head_size;
  int window = 0;
  bool gated = false;
  int first_key = 0;

  Attention::Spec spec(DType cache, ops::CacheCodes codes = ops::CacheCodes::none) const {
    return {kind,
            {query_heads, kv_heads, head_size, cache, codes},
            1 / std::sqrt(static_cast<float>(head_size)),
            window,
            cache,
            gated,
            first_key};
  }
};

struct Sequence {
  int cached;
  int rows;
};

struct AttentionCase {
  Size size;
  Heads heads;
  std::vector<Sequence> sequences;
};

std::vector<AttentionCase> attention_cases() {
  return {
      {small, {causal, 1, 1, 64}, {{0, 1}}},
      {small, {causal, 6, 2, 64}, {{0, 3}, {15, 2}}},
      {small, {causal, 2, 1, 128}, {{258, 1}}},
      {small, {causal, 1, 1, 80}, {{0, 18}}},
      {small, {windowed, 2, 1, 64, 9}, {{267, 1}, {252, 6}, {5, 6}}},
      {small, {full, 2, 2, 128}, {{0, 5}, {17, 1}}},
      {small, {cross, 4, 1, 64}, {{19, 3}, {2, 1}}},
      {small, {causal, 1, 1, 512}, {{16, 2}}},
      {small, {full, 1, 1, 384}, {{3, 18}}},
      {medium, {full, 1, 1, 384}, {{40, 150}, {0, 21}}},
      {small, {causal, 2, 1, 6}, {{14, 4}}},
      {small, {causal, 2, 1, 256, 0, true, 1}, {{1, 3}, {18, 1}}},
      {small, {causal, 2, 1, 64, 0, true}, {{257, 1}}},
      {small, {full, 1, 1, 72}, {{0, 6}}},
      {small, {full, 2, 2, 32}, {{0, 19}, {70, 2}}},
      {medium, {causal, 9, 3, 64}, {{0, 35}, {255, 1}, {256, 1}}},
      {medium, {causal, 4, 1, 128}, {{250, 14}, {530, 1}}},
      {medium, {causal, 7, 1, 128}, {{60, 9}, {0, 1}}},
      {medium, {causal, 32, 1, 64}, {{30, 3}, {270, 1}}},
      {medium, {causal, 71, 1, 16}, {{20, 2}}},
      {medium, {causal, 2, 2, 256}, {{120, 10}, {300, 1}}},
      {medium, {causal, 4, 1, 512}, {{258, 2}}},
      {medium, {causal, 3, 1, 72}, {{254, 5}}},
      {medium, {causal, 2, 2, 8}, {{30000, 1}, {300, 2}}},
      {medium, {windowed, 1, 1, 64, 1}, {{250, 20}}},
      {medium, {windowed, 4, 1, 128, 40}, {{280, 20}, {30, 15}}},
      {medium, {windowed, 2, 1, 64, 300}, {{790, 1}, {550, 8}}},
      {medium, {full, 2, 1, 64}, {{0, 40}, {290, 3}}},
      {medium, {full, 12, 12, 32}, {{0, 140}, {280, 3}}},
      {medium, {cross, 2, 2, 64}, {{300, 1}}},
      {medium, {cross, 3, 1, 128}, {{3, 20}, {260, 4}}},
      {medium, {causal, 6, 1, 256, 0, true}, {{0, 20}, {300, 3}}},
      {medium, {causal, 3, 1, 24, 0, true, 1}, {{1, 20}, {255, 3}}},
      {medium, {causal, 4, 2, 128, 0, false, 1}, {{1, 70}, {520, 1}}},
      {medium, {causal, 2, 1, 64, 0, false, 270}, {{270, 3}, {600, 1}}},
      {medium, {full, 2, 2, 72}, {{0, 68}, {0, 4}}},
      {medium, {full, 2, 2, 80}, {{0, 36}}},
      {large, {causal, 24, 4, 256, 0, true, 1}, {{1, 40}, {400, 3}}},
      {large, {full, 3, 3, 72}, {{0, 260}}},
      {large, {causal, 8, 2, 128}, {{0, 150}, {700, 20}}},
      {large, {windowed, 4, 2, 64, 100}, {{0, 300}, {1000, 70}}},
      {large, {full, 2, 2, 64}, {{0, 200}}},
      {large, {causal, 4, 1, 128}, {{17100, 2}, {40, 1}}},
  };
}

// Writes through the kernel that a model would get.
void write(Rig& rig, AttentionProblem& problem, const ops::HeadShape& heads,
           const StepShape& step) {
  if (step.pieces.empty()) return;
  ops::Plan plan(rig.backend(), step.rows());
  const Launch<CacheWrite> launch = plan.select<CacheWrite>({heads});
  plan.allocate_scratch();
  problem.write(launch, step);
}

Table attend(Rig& rig, AttentionProblem& problem, const Attention::Spec& spec,
             const StepShape& step) {
  ops::Plan plan(rig.backend(), step.rows());
  const Launch<Attention> launch = plan.select<Attention>(spec);
  plan.allocate_scratch();
  return problem.attend(launch, step);
}

void check_case(Rig& rig, const AttentionCase& shape, DType cache, ops::CacheCodes codes = {}) {
  const Attention::Spec spec = shape.heads.spec(cache, codes);
  std::vector<int> lengths;
  std::vector<Piece> written;
  std::vector<Piece> pieces;
  for (const auto [cached, rows] : shape.sequences) {
    const int sequence = static_cast<int>(lengths.size());
    lengths.push_back(spec.kind == cross ? cached : cached + rows);
    written.push_back({sequence, spec.first_key, lengths.back() - spec.first_key});
    pieces.push_back({sequence, spec.kind == cross ? sequence : cached, rows});
  }
  AttentionProblem problem(rig.backend(), spec, {spec.heads}, lengths);
  write(rig, problem, spec.heads, {written});
  const Expected expected = problem.expect(pieces);
  rig.for_each_kernel<Attention>(spec, [&](const AttentionKernel& kernel, Lane lane) {
    const StepShape step = StepShape::in_lane(pieces, lane);
    expect_near(problem.attend(rig.launch(kernel, spec, step.rows()), step), expected);
  });
  problem.check_untouched_cache();
}

TEST_P(Kernels, AttentionMatchesTheTwin) {
  std::vector<Attention::Spec> real_specs;
  for (const DType cache : kDTypes) {
    for (const AttentionCase& shape : attention_cases()) {
      if (shape.size <= rig.size()) check_case(rig, shape, cache);
      if (HasFailure()) return;
    }
    for (const int size : {64, 128}) real_specs.push_back(Heads{causal, 32, 8, size}.spec(cache));
    real_specs.push_back(Heads{causal, 24, 4, 256, 0, true}.spec(cache));
    real_specs.push_back(Heads{full, 16, 16, 72}.spec(cache));
  }
  rig.expect_coverage<Attention>(real_specs);
}

TEST_P(Kernels, AttentionOverCodesMatchesTheTwin) {
  using enum ops::CacheCodes;
  for (const auto& [served, codes] :
       {std::pair(DType::f32, int8), {DType::f16, fp8}, {DType::bf16, int8}}) {
    for (const AttentionCase& shape : attention_cases()) {
      if (shape.size <= rig.size()) check_case(rig, shape, served, codes);
      if (HasFailure()) return;
    }
  }
}

// The twin has no definition of it to test against.
// Sequence 0 is taken whole, then in chunks behind other sequences' rows, and then as single rows.
class Chunkings {
 public:
  Chunkings(Rig& rig, const Attention::Spec& spec, int cached)
      : rig_(rig), spec_(spec), crowds_(rig.crowds()), cached_(cached) {
    rows_ = std::accumulate(crowds_.begin(), crowds_.end(), 0);
  }

  void check(const AttentionKernel& kernel, Lane lane) {
    AttentionProblem problem(rig_.backend(), spec_, {spec_.heads}, {cached_ + rows_, 5});
    const auto run = [&](std::vector<Piece> pieces) {
      const StepShape step = StepShape::in_lane(std::move(pieces), lane);
      return problem.attend(rig_.launch(kernel, spec_, step.rows()), step);
    };
    const bool encoded = spec_.kind == cross;
    write(rig_, problem, spec_.heads, {{{0, 0, encoded ? cached_ + rows_ : cached_}, {1, 0, 5}}});
    std::vector<Table> chunks;
    int first = cached_;
    for (const int crowd : crowds_) {
      if (!encoded) write(rig_, problem, spec_.heads, {{{0, first, crowd}}});
      chunks.push_back(crowd == 1 ? run({{0, first, 1}})
                                  : run({{1, 2, 3}, {0, first, crowd}}).slice(3, crowd));
      first += crowd;
    }
    // A kernel that takes both lanes must give the same bits in both.
    if (std::exchange(last_kernel_, &kernel) != &kernel) whole_ = run({{0, cached_, rows_}});
    first = 0;
    for (const Table& chunk : chunks) {
      expect_same_bits(chunk, *whole_, first);
      first += chunk.rows();
    }
    for (const int crowd : crowds_) {
      std::vector<Piece> singles(crowd);
      for (int i = 0; i < crowd; ++i) singles[i] = {0, cached_ + rows_ - crowd + i, 1};
      expect_same_bits(run(singles), *whole_, rows_ - crowd);
    }
    expect_near(*whole_, problem.expect({{0, cached_ + rows_ - 1, 1}}), rows_ - 1);
  }

 private:
  Rig& rig_;
  Attention::Spec spec_;
  std::vector<int> crowds_;
  int cached_;
  int rows_;
  const AttentionKernel* last_kernel_ = nullptr;
  std::optional<Table> whole_;
};

TEST_P(Kernels, AttentionRowsIgnoreChunksAndNeighbours) {
  struct Case {
    Size size;
    Heads heads;
    DType cache;
    int cached;
    ops::CacheCodes codes = ops::CacheCodes::none;
  };
  constexpr Case kCases[] = {
      {small, {causal, 1, 1, 32}, DType::f16, 7, ops::CacheCodes::int8},
      {medium, {windowed, 4, 2, 64, 270}, DType::bf16, 250, ops::CacheCodes::fp8},
      {large, {causal, 32, 8, 128}, DType::bf16, 250, ops::CacheCodes::fp8},
      {small, {causal, 1, 1, 64}, DType::bf16, 7},
      {small, {windowed, 2, 1, 64, 11}, DType::f16, 245},
      {medium, {causal, 3, 1, 40}, DType::f32, 245},
      {medium, {windowed, 4, 2, 32, 270}, DType::bf16, 250},
      {medium, {cross, 1, 1, 64}, DType::f16, 1},
      {medium, {causal, 6, 1, 64, 0, true, 1}, DType::bf16, 200},
      {large, {causal, 32, 8, 128}, DType::bf16, 250},
      {large, {causal, 9, 3, 64}, DType::f16, 1000},
      {large, {windowed, 7, 1, 256, 300}, DType::bf16, 100},
      {large, {causal, 4, 1, 128}, DType::f16, 16000},
  };
  for (const Case& shape : kCases) {
    if (shape.size > rig.size()) continue;
    const Attention::Spec spec = shape.heads.spec(shape.cache, shape.codes);
    Chunkings chunkings(rig, spec, shape.cached);
    rig.for_each_kernel<Attention>(
        spec, [&](const AttentionKernel& kernel, Lane lane) { chunkings.check(kernel, lane); });
    if (HasFailure()) return;
  }
}

TEST_P(Kernels, AttentionTakesBothLanesInOneCall) {
  for (const DType cache : kDTypes) {
    const Attention::Spec spec = Heads{causal, 2, 1, 64}.spec(cache);
    AttentionProblem problem(rig.backend(), spec, {spec.heads}, {21, 5, 6, 18});
    write(rig, problem, spec.heads, {{{0, 0, 20}, {1, 0, 3}, {3, 0, 15}}});
    const StepShape step{{{0, 20, 1}, {1, 3, 2}, {2, 0, 6}, {3, 15, 3}}, 2};
    write(rig, problem, spec.heads, step);
    const Table mixed = attend(rig, problem, spec, step);
    expect_near(mixed, problem.expect(step.pieces));
    expect_same_bits(attend(rig, problem, spec, {{{0, 20, 1}, {1, 3, 2}}, 2}), mixed, 0);
    expect_same_bits(attend(rig, problem, spec, {{{2, 0, 6}, {3, 15, 3}}}), mixed, 3);
  }
}

TEST(CpuKernels, AttentionIgnoresTheThreadCount) {
  const Attention::Spec spec = Heads{causal, 4, 2, 32}.spec(DType::bf16);
  const auto output_on = [&](int threads) {
    Rig rig(Target::cpu, threads);
    AttentionProblem problem(rig.backend(), spec, {spec.heads}, {800});
    write(rig, problem, spec.heads, {{{0, 0, 800}}});
    return attend(rig, problem, spec, {{{0, 760, 40}}});
  };
  expect_same_bits(output_on(1), output_on(5), 0);
}

TEST_P(Kernels, AttentionWeightsMatchTheTwin) {
  using ops::AttentionWeights;
  struct Case {
    Size size;
    Heads heads;
    int keys;
    int columns;
    int rows;
  };
  constexpr Case kCases[] = {{small, {cross, 2, 2, 64}, 1, 1, 2},
                             {small, {cross, 4, 2, 20}, 19, 40, 4},
                             {small, {cross, 2, 1, 8}, 270, 270, 2},
                             {medium, {cross, 6, 6, 64}, 1500, 1500, 30}};
  for (const DType cache : kDTypes) {
    for (const Case& shape : kCases) {
      if (shape.size > rig.size()) continue;
      const Attention::Spec attention = shape.heads.spec(cache);
      const AttentionWeights::Spec spec{attention.heads, attention.scale};
      AttentionProblem problem(rig.backend(), attention, {spec.heads}, {5, shape.keys});
      write(rig, problem, spec.heads, {{{0, 0, 5}, {1, 0, shape.keys}}});
      const StepShape step{{{0, 7, 1}, {1, 3, shape.rows}}, 1};
      const int head = spec.heads.query_heads - 1;
      const Table expected = problem.weigh({}, step, head, 0, shape.columns);
      rig.for_each_kernel<AttentionWeights>(spec, [&](const auto& kernel, Lane) {
        const Launch<AttentionWeights> launch = rig.launch(kernel, spec, step.rows());
        const Table weights = problem.weigh(launch, step, head, 0, shape.columns);
        // Both sides read the same rounded operands, so only fp32 sums and exponentials differ.
        for (int row = 0; row < shape.rows; ++row) {
          expect_near(weights, row, expected, row,
                      [&](int key) { return 0x1p-16 * expected.at(row, key); });
        }
        expect_same_bits(problem.weigh(launch, step, head, 1, shape.columns), weights, 1);
      });
    }
  }
  rig.expect_coverage<AttentionWeights>({{{20, 20, 64, DType::f16}}});
}

// The cache's layout is the backend's own, so keys and values are seen through Attention.
void check_writing(Rig& rig, const Attention::Spec& spec, const CacheWrite::Spec& writing) {
  const int rows = 1 + rig.crowds().back() / 8;
  rig.for_each_kernel<CacheWrite>(writing, [&](const ops::Kernel<CacheWrite>& kernel, Lane lane) {
    const auto written = [&](AttentionProblem& problem, std::vector<Piece> pieces) {
      const StepShape step = StepShape::in_lane(std::move(pieces), lane);
      return problem.write(rig.launch(kernel, writing, step.rows()), step);
    };
    const StepShape last_rows{{{0, 13 + rows, 1}}};
    AttentionProblem whole(rig.backend(), spec, writing, {14 + rows, 2});
    const Table queries = written(whole, {{0, 0, 14 + rows}, {1, 0, 2}});
    whole.check_untouched_cache();
    const Table output = attend(rig, whole, spec, last_rows);
    expect_near(output, whole.expect(last_rows.pieces));

    AttentionProblem chunked(rig.backend(), spec, writing, {14 + rows, 2});
    for (const Piece piece : {Piece{0, 0, 1}, Piece{0, 1, 13}, Piece{0, 14, rows}}) {
      expect_same_bits(written(chunked, {piece}), queries, piece.first);
    }
    expect_same_bits(attend(rig, chunked, spec, last_rows), output, 0);
  });
}

TEST_P(Kernels, CacheWriteMatchesTheTwin) {
  struct Case {
    Size size;
    Heads heads;
    ops::NormKind norm;
    int rope_pairs;
    bool without_queries = false;  // as a draft head stores its keys and values
    ops::CacheCodes codes = ops::CacheCodes::none;
  };
  constexpr Case kCases[] = {
      {small, {causal, 2, 1, 64}, ops::NormKind::none, 32},
      {small, {causal, 1, 1, 128}, ops::NormKind::rms, 64},
      {small, {causal, 2, 2, 20}, ops::NormKind::rms, 5},
      {small, {causal, 2, 1, 256}, ops::NormKind::rms, 32, true},
      {small, {causal, 2, 1, 64}, ops::NormKind::rms, 32, false, ops::CacheCodes::fp8},
      {small, {causal, 2, 2, 22}, ops::NormKind::none, 5, false, ops::CacheCodes::int8},
      {small, {causal, 1, 1, 512}, ops::NormKind::none, 0, false, ops::CacheCodes::int8},
      {medium, {causal, 9, 3, 80}, ops::NormKind::none, 16},
      {medium, {causal, 2, 1, 256}, ops::NormKind::rms, 0},
      {medium, {causal, 2, 2, 512}, ops::NormKind::rms, 256},
      {large, {causal, 32, 8, 128}, ops::NormKind::rms, 64},
  };
  std::vector<CacheWrite::Spec> real_specs;
  for (const DType cache : kDTypes) {
    real_specs.push_back({{32, 8, 128, cache}, {}, 64});
    for (const Case& shape : kCases) {
      if (shape.size > rig.size()) continue;
      const Attention::Spec spec = shape.heads.spec(cache, shape.codes);
      CacheWrite::Spec writing{spec.heads, {shape.norm, 0.01F}, shape.rope_pairs};
      if (shape.without_queries) writing.heads.query_heads = 0;
      check_writing(rig, spec, writing);
      if (HasFailure()) return;
    }
  }
  rig.expect_coverage<CacheWrite>(real_specs);
}

}  // namespace
}  // namespace keel::test
