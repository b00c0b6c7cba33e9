#pragma once

#include "backends/cpu/simd/lines.h"

namespace keel::cpu {
namespace {

// Turns the scores of `keys` into weights, and the others within `shared` into zeros. Those may
// have come from unwritten positions, so they are replaced, not multiplied.
inline void softmax(float* scores, float scale, ops::KeyRange keys, ops::KeyRange shared,
                    PartialSoftmax& result) {
  const int first = shared.first / kLanes * kLanes;
  F32 largest = splat(-INFINITY);
  for (int key = first; key < shared.end; key += kLanes) {
    F32 scaled = load(scores + key) * scale;
    if (key < keys.first || key + kLanes > keys.end) {
      const I32 numbers = lane_numbers() + key;
      scaled = select((numbers >= keys.first) & (numbers < keys.end), scaled, splat(-INFINITY));
    }
    store(scaled, scores + key);
    largest = max(scaled, largest);
  }
  result.largest = largest_lane(largest);
  const float shift = result.largest == -INFINITY ? 0 : result.largest;
  F32 total{};
  for (int key = first; key < shared.end; key += kLanes) {
    const F32 weights = exp(load(scores + key) - shift);
    store(weights, scores + key);
    total += weights;
  }
  result.total = sum_of_lanes(total);
}

// One pass over the keys that any of kRows queries sees, and one over their values.
template <int kRows, class T>
class SpanAttention {
 public:
  SpanAttention(const ops::Attention::Spec& spec, const SpanQueries& span)
      : span_(span),
        head_size_(spec.heads.head_size),
        scale_(spec.scale),
        keys_{span.keys[0].first, span.keys[kRows - 1].end},
        first_page_(keys_.first / ops::kPageTokens),
        end_page_(ceil_div(keys_.end, ops::kPageTokens)) {}

  void run(PartialSoftmax* results) {
    for (int index = first_page_; index < end_page_; index += kPairLines) score_pages(index);
    apply_scales(&HeadPage<T>::key_scales);
    for (int row = 0; row < kRows; ++row) {
      softmax(weights_[row], scale_, span_.keys[row], keys_, results[row]);
    }
    apply_scales(&HeadPage<T>::value_scales);
    for (int first = 0; first < head_size_; first += kPairValues) sum_values(first, results);
  }

 private:
  HeadPage<T> page(int index) const {
    return {span_.cache, span_.pages[index], span_.kv_head, head_size_};
  }

  // Those of codes multiply a score or a weight, which is less work than each value.
  void apply_scales(float* (HeadPage<T>::*scales_of)() const) {
    if constexpr (HeadPage<T>::kCoded) {
      constexpr float kRatio = std::is_same_v<T, E4M3> ? E4M3::kHalfRatio : 1;
      for (int key = keys_.first / kLanes * kLanes; key < keys_.end; key += kLanes) {
        const F32 scales =
            load((page(key / ops::kPageTokens).*scales_of)() + key % ops::kPageTokens) * kRatio;
        for (auto& weights : weights_) store(load(weights + key) * scales, weights + key);
      }
    }
  }

  // Pages are scattered, so the processor cannot guess the next. This is `distance` pages on in a
  // pass that reads each from line `offset`, or in the following pass, which reads from `next`.
  const Line<T>* lines_ahead(int index, int distance, int offset, int next) const {
    index += distance;
    if (index < end_page_) return page(index).keys() + offset;
    return page(std::min(index - end_page_ + first_page_, end_page_ - 1)).keys() + next;
  }

  // As many as fill a Pair.
  void score_pages(int index) {
    const int last = std::min(index + kPairLines, end_page_) - 1;
    const Halves<Line<T>> ahead{lines_ahead(index, 6, 0, head_size_),
                                lines_ahead(last, 6, 0, head_size_)};
    Pair scores[kRows] = {};
    add_line_products<kRows, T>({page(index).keys(), page(last).keys()}, 0, head_size_,
                                span_.queries, scores, ahead);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      store_lines(scores[row], weights_[row] + index * ops::kPageTokens,
                  (end_page_ - index) * ops::kPageTokens);
    }
  }

  const Line<T>* value_lines(int index, int first) {
    return first + kLineValues <= head_size_ ? page(index).values(first) : pad_last_values(index);
  }

  // Sums a Pair of the head's values, from `first`.
  void sum_values(int first, PartialSoftmax* results) {
    const int last =
        kPairLines > 1 && first + kLineValues < head_size_ ? first + kLineValues : first;
    Pair sums[kRows] = {};
    for (int index = first_page_; index < end_page_; ++index) {
      const int start = index * ops::kPageTokens;
      const float* factors[kRows];
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) factors[row] = weights_[row] + start;
      const Line<T>* lines = value_lines(index, first);
      const Line<T>* ahead =
          lines_ahead(index, 16 / kPairLines, head_size_ + first, head_size_ + first + kPairValues);
      add_line_products<kRows, T>({lines, last == first ? lines : value_lines(index, last)},
                                  std::max(keys_.first - start, 0),
                                  std::min(keys_.end - start, ops::kPageTokens), factors, sums,
                                  Halves<Line<T>>{ahead, ahead + kLineValues});
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      store_lines(sums[row], results[row].sums + first, head_size_ - first);
    }
  }

  const Line<T>* pad_last_values(int index) {
    for (int position = 0; position < ops::kPageTokens; ++position) {
      const T* values = page(index).last_values(position);
      for (int i = 0; i < kLineValues; ++i) {
        padded_[position][i] = i < head_size_ % kLineValues ? values[i] : T{};
      }
    }
    return padded_;
  }

  const SpanQueries& span_;
  int head_size_;
  float scale_;
  ops::KeyRange keys_;
  int first_page_;
  int end_page_;
  alignas(kCacheLineBytes) float weights_[kRows][kSpanKeys];
  Line<T> padded_[ops::kPageTokens];
};

inline void attend_span(const ops::Attention::Spec& spec, const SpanQueries& span,
                        PartialSoftmax* results) {
  static_assert(SpanQueries::kMax == kFloatRows);
  visit_cache(spec.heads, [&]<class T>(T) {
    with_constant<kFloatRows>(span.count,
                              [&]<int kRows> { SpanAttention<kRows, T>(spec, span).run(results); });
  });
}

}  // namespace
}  // namespace keel::cpu
