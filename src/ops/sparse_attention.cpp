#include "ops/sparse_attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace keel::ops {

std::string SparseAttention::describe(const Spec& spec) {
  std::string reads = spec.window > 0 ? fmt::format(", window {}", spec.window) : "";
  if (spec.top > 0) {
    reads += fmt::format(", {} {} of {}", spec.top == kAll ? "all" : std::to_string(spec.top),
                         spec.window > 0 ? "summaries" : "blocks", spec.blocks.ratio);
  }
  return fmt::format("{}/{}x{}{}", spec.query_heads, spec.kv_heads, spec.key.name(), reads);
}

void SparseAttention::finish(const Spec& spec, const Args& args, int row, int head, float largest,
                             double total, const float* sums) {
  const int size = spec.key.size;
  if (spec.has_sinks) total += std::exp(double{args.sinks[head]} - largest);
  for (int i = 0; i < size; ++i) {
    double value = sums[i];
    if (const int place = i - (size - 2 * spec.unturned_pairs); place >= 0) {
      const float* angle = args.angles.row<float>(row) + place / 2;
      const double other = place % 2 == 0 ? sums[i + 1] : -sums[i - 1];
      value = value * angle[0] + other * angle[spec.unturned_pairs];
    }
    if (spec.gated) value /= 1 + std::exp(-get(args.queries, row, (2 * head + 1) * size + i));
    set(args.output, row, head * size + i, static_cast<float>(value / total));
  }
}

void SparseAttention::twin(const Spec& spec, const Args& args) {
  const int size = spec.key.size;
  for (int row = args.first_row; row < args.batch.rows; ++row) {
    for (int head = 0; head < spec.query_heads && args.batch.row_segments[row] != kPaddingRow;
         ++head) {
      const Reads reads(spec, args, row, head / spec.group());
      std::vector<double> scores(reads.count());
      for (int index = 0; index < reads.count(); ++index) {
        const std::byte* key = reads[index].key;
        for (int i = 0; i < size; ++i) {
          scores[index] += double{spec.scale} *
                           get(args.queries, row, head * spec.query_stride() + i) *
                           spec.key.value(key, i);
        }
      }
      const auto largest = static_cast<float>(std::ranges::max(scores));
      double total = 0;
      std::vector<double> sums(size);
      for (int index = 0; index < reads.count(); ++index) {
        const std::byte* value = reads[index].value;
        const double weight = std::exp(scores[index] - largest);
        for (int i = 0; i < size; ++i) sums[i] += weight * spec.key.value(value, i);
        total += weight;
      }
      finish(spec, args, row, head, largest, total,
             std::vector<float>(sums.begin(), sums.end()).data());
    }
  }
}

}  // namespace keel::ops
