#pragma once

#include "backends/cpu/layout.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/delta_rule.h"
#include "ops/key_rows.h"
#include "ops/linear.h"
#include "ops/low_rank.h"
#include "ops/trellis.h"

// The inner loops, which simd/ compiles once for each instruction set. They run on one thread;
// the kernels in this folder divide an op's work and call them.
namespace keel::cpu {

// Some rows of a Linear's input, normed and perhaps rounded. Their groups are ordered by tile
// and then by row, which is the order in which a panel reads them.
struct InputBlock {
  static constexpr int kMaxRows = 96;

  void* groups;
  GroupKind kind;
  int first_row;
  int rows;
};

// A block of a rotated row in integers, as large as lets their products with a codebook's sum to an
// int. mul1's values are then its sums of bytes, and the others' take up to 16 bits.
struct ShortBlock {
  static constexpr int kLargest = 16383;
  static constexpr int kMiddle = 510;             // the usual sum
  static constexpr int kTotalForHalves = 65400;   // of the magnitudes
  static constexpr int kLargestForHalves = 4095;  // a kernel may multiply a code by 8

  std::int16_t codes[kTrellisBlock];
  float slope;         // what a dot product with those values is multiplied by
  std::int32_t start;  // takes kMiddle out of each
  float offset;        // what is then added
};

// An EXL3 panel times ShortBlocks, for one codebook. `outputs` is the panel's first sum in the
// first row. A row that is alone takes another way to the same bits, and is prepared for it once.
struct ShortProducts {
  static constexpr int kPreparedBytes = 16 * kTrellisBlock;  // at most, for a block

  float step;  // what one of the integers that stand for the codebook's values is worth
  // `inputs` are ordered by block and then by row.
  void (*multiply_rows)(const TrellisShape&, const std::uint32_t* panel, const ShortBlock* inputs,
                        int rows, float* outputs);
  void (*prepare_lone_row)(const TrellisShape&, const ShortBlock* inputs, void* prepared);
  void (*multiply_lone_row)(const TrellisShape&, const std::uint32_t* panel,
                            const ShortBlock* inputs, const void* prepared, float* outputs);
};

// Attention takes keys in spans that start at multiples of this, and merges the spans in order.
inline constexpr int kSpanKeys = 256;

// A query's softmax over some keys, before the division.
struct PartialSoftmax {
  float* sums;  // of weight * value; there is room for whole lines
  float largest;
  float total;  // of weight = exp(score - largest); 0 if there were no keys
};

// A few queries that read one head of the same pages, within one span.
struct SpanQueries {
  static constexpr int kMax = 6;

  ops::KvPages cache;
  const PageId* pages;  // from the span's first
  int kv_head;
  int count;
  const float* queries[kMax];
  ops::KeyRange keys[kMax];  // counted from the span's start; both bounds rise with the index
};

// Sparse attention takes so many keys at a time.
inline constexpr int kKeyRun = 16;

// What one row brings to one head of a DeltaRule.
struct DeltaRow {
  const float* query;
  const float* key;
  float* value;  // what the query reads takes its place
  float strength;
  float decay;
};

struct Routines {
  void (*normalize)(const ops::NormSpec&, const ops::NormWeights&, const float* input, int count,
                    float* output);

  bool takes_bf16_groups;
  // Fills in one row of `block`.
  void (*prepare_input)(const float* values, int count, const InputBlock& block, int row);
  // Of a weight, that are taken together: one panel or two.
  int band_rows;
  // Computes and stores the outputs of one band for the rows of `block`.
  void (*multiply_band)(const ops::Linear::Spec&, const ops::Linear::Args&, const InputBlock& block,
                        int band);

  // EXL3's rotations of whole blocks, in place. An input is scaled before, and an output after.
  void (*rotate_input)(float* values, const float* scales, int count);
  void (*rotate_output)(float* values, const float* scales, int count);
  void (*round_to_shorts)(Codebook, float step, const float* values, ShortBlock& block);
  // `inputs` are up to Trellis::kMostRowsAtOnce rotated rows, ordered by tile and then by row.
  // `outputs` is the panel's first sum in the first of as many rows.
  void (*multiply_trellis_floats)(const TrellisShape&, const std::uint32_t* panel,
                                  const float* inputs, int rows, float* outputs);
  // Null for a codebook that is faster in floats.
  const ShortProducts* (*short_products)(Codebook);

  // Makes LowRank::kRankMultiple hidden values, from as many rows of weights.
  void (*project_down)(const float* input, const float* weights, int inputs, float* hidden);
  // Adds to `count` sums. The weights have a row for each hidden value.
  void (*project_up)(std::span<const float> hidden, const float* weights, int stride, int count,
                     float* sums);
  // Only swiglu reads `ups`.
  void (*activate)(ops::Epilogue, const float* sums, const float* ups, int count, float* output);

  void (*write_cache_row)(const ops::CacheWrite::Spec&, const ops::CacheWrite::Args&, int row);
  void (*attend_span)(const ops::Attention::Spec&, const SpanQueries&, PartialSoftmax* results);

  // Makes a head's q, k and v. `taps` and `inputs` have a row of its channels for each tap.
  void (*convolve)(const ops::DeltaRule::Spec&, const float* taps, const float* inputs, int stride,
                   float* output);
  // Takes a head's state through one row or more. `to` may be `from`.
  void (*advance_state)(const ops::DeltaRule::Spec&, std::span<const DeltaRow>, const float* from,
                        float* to);
  void (*multiply_by_silu)(const float* gates, int count, float* values);
  void (*multiply_by_sigmoid)(const float* gates, int count, float* values);

  void (*widen_key)(const ops::KeyFormat&, const std::byte* key, float* values);
  // For these two, `keys` are `count` rows of `size` with no gap, and there is room for kKeyRun.
  void (*score_keys)(const float* query, const float* keys, int count, int size, float* scores);
  void (*add_keys)(const float* weights, const float* keys, int count, int size, float* sums);

  // NaN if any value is.
  float (*largest)(const float* values, int count);
  // Sets score = (logit - largest) / temperature and weight = exp(score), and sums the weights.
  // `scores` may be `logits`.
  double (*weigh)(const float* logits, int count, float largest, float temperature, float* scores,
                  float* weights);
};

// The first seven are only on x86-64.
extern const Routines kAvx512ZenRoutines;  // these three have only what EXL3 needs
extern const Routines kAvx512Fp16Routines;
extern const Routines kAvx512VbmiRoutines;
extern const Routines kAvx512Bf16Routines;
extern const Routines kAvx512VnniRoutines;
extern const Routines kAvx512Routines;
extern const Routines kAvx2Routines;
extern const Routines kNeonRoutines;  // only on aarch64
extern const Routines kPortableRoutines;

}  // namespace keel::cpu
