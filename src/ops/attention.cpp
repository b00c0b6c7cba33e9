#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"

namespace keel::ops {
namespace {

std::string kind_of(const Attention::Spec& spec) {
  switch (spec.kind) {
    case AttentionKind::causal: return "causal";
    case AttentionKind::windowed: return fmt::format("window {}", spec.window);
    case AttentionKind::full: return "full";
    case AttentionKind::cross: break;
  }
  return "cross";
}

void attend(const Attention::Spec& spec, const Attention::Args& args, int row, int head,
            const std::vector<TwinCacheEntry>& entries) {
  const int size = spec.heads.head_size;
  const int kv_head = head / (spec.heads.query_heads / spec.heads.kv_heads);
  std::vector<double> weights;
  for (const TwinCacheEntry& entry : entries) {
    double score = 0;
    for (int i = 0; i < size; ++i) {
      score += double{get(args.queries, row, head * size + i)} * entry.key(kv_head, i);
    }
    weights.push_back(score * spec.scale);
  }
  const double largest = *std::ranges::max_element(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - largest);
  for (int i = 0; i < size; ++i) {
    double sum = 0;
    for (std::size_t key = 0; key < entries.size(); ++key) {
      sum += weights[key] * entries[key].value(kv_head, i);
    }
    if (spec.gated) sum /= 1 + std::exp(-double{get(args.gates, row, head * size + i)});
    set(args.output, row, head * size + i, static_cast<float>(sum / total));
  }
}

}  // namespace

std::string Attention::describe(const Spec& spec) {
  return fmt::format("{} {}/{}x{} {}{}", kind_of(spec), spec.heads.query_heads, spec.heads.kv_heads,
                     spec.heads.head_size, spec.heads.cache_name(), spec.gated ? " +gate" : "");
}

void Attention::twin(const Spec& spec, const Args& args) {
  const Batch& batch = args.batch;
  for (int row = args.first_row; row < batch.rows; ++row) {
    if (batch.row_segments[row] == kPaddingRow) continue;
    const PageList list = spec.pages_of(batch.segments[batch.row_segments[row]]);
    const KeyRange keys = spec.keys_of(list, batch.positions[row]);
    std::vector<TwinCacheEntry> entries;
    for (int key = keys.first; key < keys.end; ++key) {
      entries.emplace_back(spec.heads, args.cache, batch, list, key);
    }
    for (int head = 0; head < spec.heads.query_heads; ++head) {
      attend(spec, args, row, head, entries);
    }
  }
}

}  // namespace keel::ops
