#include "attention_problem.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "ops/noise.h"

namespace keel::test {
namespace {

using ops::Attention;
using ops::AttentionKind;
using ops::CacheWrite;
using ops::kPageTokens;

// Keys and values lie within +-1. Queries are larger, so that the softmax is far from flat.
constexpr float kQueryBound = 6;

std::size_t poisoned_values(std::span<const std::byte> bytes, std::size_t value_bytes) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < bytes.size(); at += value_bytes) {
    count += is_poison(bytes.subspan(at, value_bytes)) ? 1 : 0;
  }
  return count;
}

ops::PageList add_list(StepRows& rows, const std::vector<PageId>& ids, int tokens,
                       int first_needed) {
  const ops::PageList added{static_cast<std::int32_t>(rows.pages.size()), tokens};
  for (int i = 0; i < ceil_div(tokens, kPageTokens); ++i) {
    rows.pages.push_back((i + 1) * kPageTokens <= first_needed ? PageId::none : ids[i]);
  }
  return added;
}

}  // namespace

AttentionProblem::AttentionProblem(ops::Backend& backend, const Attention::Spec& attention,
                                   const CacheWrite::Spec& writing, std::vector<int> lengths)
    : backend_(backend),
      attention_(attention),
      writing_(writing),
      activations_(backend.activation_dtype(attention.heads.cache)),
      lengths_(std::move(lengths)),
      page_stride_(attention.heads.token_bytes() * kPageTokens + 48),
      memory_(backend) {
  Random random(7);
  std::vector<PageId> free_pages(2);  // two stay unused
  for (const int length : lengths_) {
    free_pages.resize(free_pages.size() + ceil_div(length, kPageTokens));
  }
  for (int i = 0; i < std::ssize(free_pages); ++i) {
    free_pages[i] = static_cast<PageId>(i);
    std::swap(free_pages[i], free_pages[random.below(i + 1)]);
  }
  auto next = free_pages.begin();
  for (const int length : lengths_) {
    pages_.emplace_back(next, next + ceil_div(length, kPageTokens));
    next += ceil_div(length, kPageTokens);
  }
  twin_cache_.assign(free_pages.size() * page_stride_, kPoison);
  cache_ = {memory_.poisoned(twin_cache_.size()), page_stride_};
  if (writing.head_norm.kind != ops::NormKind::none) {
    query_gain_ = random.floats(writing.heads.head_size, 0.5F, 1.5F);
    key_gain_ = random.floats(writing.heads.head_size, 0.3F, 0.9F);
  }
}

StepRows AttentionProblem::describe(const StepShape& step, bool attending) const {
  StepRows rows(step);
  for (std::size_t i = 0; i < step.pieces.size(); ++i) {
    const auto [sequence, first, count] = step.pieces[i];
    ops::Segment& segment = rows.segments[i];
    if (attending && attention_.kind == AttentionKind::cross) {
      segment.own = add_list(rows, {}, first + count, first + count + kPageTokens);
      segment.encoder = add_list(rows, pages_[sequence], lengths_[sequence], 0);
    } else {
      segment.own =
          add_list(rows, pages_[sequence], first + count, attention_.keys_of({}, first).first);
    }
  }
  return rows;
}

// A position's heads are the same in whatever step it comes.
Table AttentionProblem::heads_of(const StepRows& rows, int query_heads, int other_heads,
                                 int gap) const {
  const int size = attention_.heads.head_size;
  const int query_columns = query_heads * size;
  Table table(activations_, rows.counts.rows, query_columns + other_heads * size, gap);
  table.fill([&](int row, int column) {
    if (row >= std::ssize(rows.sequences)) return NAN;
    const float value =
        Random(ops::noise_key(column, rows.sequences[row], rows.positions[row])).between(-1, 1);
    return column < query_columns ? kQueryBound * value : value;
  });
  return table;
}

Table AttentionProblem::gates_of(const StepRows& rows) const {
  const int columns = attention_.heads.query_heads * attention_.heads.head_size;
  if (!attention_.gated) return {activations_, 0, columns};
  const Table values = heads_of(rows, attention_.heads.query_heads, 0, 0);
  Table gates(activations_, values.rows(), columns, 24);
  return gates.fill([&](int row, int column) { return values.at(row, columns - 1 - column); });
}

Table AttentionProblem::write(const Launch<CacheWrite>& launch, const StepShape& step) {
  const auto [query_heads, kv_heads, size, dtype, codes] = writing_.heads;
  const int pairs = writing_.rope_pairs;
  const StepRows rows = describe(step, false);
  Table qkv = heads_of(rows, query_heads, 2 * kv_heads, 8);
  Table angles(DType::f32, step.rows(), 2 * pairs);
  angles.fill([&](int row, int i) {
    const double angle = rows.positions[row] * std::pow(0.9, i % pairs);
    return static_cast<float>(i < pairs ? std::cos(angle) : std::sin(angle));
  });
  Table expected(DType::f32, qkv.rows(), qkv.columns());
  expected.fill([&](int row, int column) { return qkv.at(row, column); });
  CacheWrite::twin(writing_, {rows.on_host(), expected.view(), angles.view(), query_gain_.data(),
                              key_gain_.data(), twin_cache()});

  Memory memory(backend_);
  const CacheWrite::Args args{rows.on_device(memory),  memory.put(qkv),       memory.put(angles),
                              memory.put(query_gain_), memory.put(key_gain_), cache_};
  launch(args);
  memory.fetch(qkv, args.qkv);

  Table queries(DType::f32, step.real_rows(), query_heads * size);
  queries.fill([&](int row, int column) { return qkv.at(row, column); });
  for (int row = 0; row < queries.rows() && !testing::Test::HasFailure(); ++row) {
    expect_near(expected, row, queries, row, [&, size = size](int column) {
      // A rotation keeps a pair's length, so that is what both values' errors scale with.
      const int i = column % size;
      const int partner = i >= 2 * pairs ? column : column + (i < pairs ? pairs : -pairs);
      return (2 * rounding_of(activations_) + 0x1p-20) *
                 std::hypot(expected.at(row, column), expected.at(row, partner)) +
             0x1p-24;
    });
  }
  return queries;
}

void AttentionProblem::check_untouched_cache() {
  const std::vector<std::byte> cache = memory_.fetch(cache_.base, twin_cache_.size());
  const std::size_t page_bytes = attention_.heads.token_bytes() * kPageTokens;
  const std::size_t value_bytes = attention_.heads.value_bytes();
  // A byte of a scale or a code may look like poison, and computed keys may differ in those.
  const bool counts =
      !attention_.heads.is_coded() || (writing_.rope_pairs == 0 && key_gain_.empty());
  for (std::size_t at = 0; at < cache.size(); at += page_stride_) {
    ASSERT_TRUE(!counts || poisoned_values({&cache[at], page_bytes}, value_bytes) ==
                               poisoned_values({&twin_cache_[at], page_bytes}, value_bytes))
        << "in page " << at / page_stride_;
    ASSERT_TRUE(is_poison({&cache[at + page_bytes], page_stride_ - page_bytes}));
  }
}

Table AttentionProblem::attend(const Launch<Attention>& launch, const StepShape& step) {
  const ops::HeadShape& heads = attention_.heads;
  const int columns = heads.query_heads * heads.head_size;
  const StepRows rows = describe(step, true);
  Table output(activations_, step.rows(), columns);
  Memory memory(backend_);
  const Attention::Args args{
      rows.on_device(memory),
      memory.put(heads_of(rows, heads.query_heads, 0, 2 * heads.kv_heads * heads.head_size)),
      memory.put(output),
      cache_,
      0,
      memory.put(gates_of(rows))};
  launch(args);
  memory.fetch(output, args.output);
  return output.slice(0, step.real_rows());
}

Expected AttentionProblem::expect(const std::vector<Piece>& pieces) {
  const auto [query_heads, kv_heads, size, dtype, codes] = attention_.heads;
  const StepRows rows = describe({pieces}, true);
  const Table queries = heads_of(rows, query_heads, 0, 0);
  const Table gates = gates_of(rows);
  Expected expected{Table(DType::f32, queries.rows(), queries.columns())};
  Attention::twin(attention_, {rows.on_host(), queries.view(), expected.values.view(), twin_cache(),
                               0, gates.view()});
  for (int row = 0; row < queries.rows(); ++row) {
    for (int head = 0; head < query_heads; ++head) {
      const double error = error_of_head(rows, queries, row, head);
      for (int column = head * size; column < (head + 1) * size; ++column) {
        expected.tolerances.push_back(error + 2 * rounding_of(activations_) *
                                                  std::abs(expected.values.at(row, column)));
      }
    }
  }
  return expected;
}

Table AttentionProblem::weigh(const Launch<ops::AttentionWeights>& launch, const StepShape& step,
                              int head, int skipped, int columns) {
  const StepRows rows = describe(step, true);
  const Table queries = heads_of(rows, attention_.heads.query_heads, 0, 8);
  const int first = rows.segments.back().first_row + skipped;
  Table weights(DType::f32, step.real_rows() - first, columns);
  if (!launch) {
    ops::AttentionWeights::twin(
        {attention_.heads, attention_.scale},
        {rows.on_host(), queries.view(), twin_cache(), head, first, weights.view()});
    return weights;
  }
  Memory memory(backend_);
  const Matrix on_device = memory.put(weights);
  launch({rows.on_device(memory), memory.put(queries), cache_, head, first, on_device});
  memory.fetch(weights, on_device);
  return weights;
}

// A key's weight is off by a share: its score's error, and its own rounding. Values are within
// +-1, so the output's error is a sum of independent terms no larger than weight * share.
double AttentionProblem::error_of_head(const StepRows& rows, const Table& queries, int row,
                                       int head) {
  const auto [query_heads, kv_heads, size, dtype, codes] = attention_.heads;
  const ops::Batch batch = rows.on_host();
  const ops::PageList list = attention_.pages_of(rows.segments[rows.row_segments[row]]);
  const ops::KeyRange keys = attention_.keys_of(list, rows.positions[row]);
  // A key that was normed or rotated may round to the neighbour of the twin's.
  const bool computed = writing_.rope_pairs > 0 || !key_gain_.empty();
  const double decoded = attention_.heads.is_coded() ? rounding_of(activations_) : 0;
  const double product_error =
      0x1p-21 + rounding_of(activations_) + decoded + (computed ? 2 * rounding_of(dtype) : 0);
  double total = 0;
  double worst = 0;
  double squares = 0;
  for (int key = keys.first; key < keys.end; ++key) {
    const ops::TwinCacheEntry entry(attention_.heads, twin_cache(), batch, list, key);
    double score = 0;
    double product_squares = 0;
    for (int i = 0; i < size; ++i) {
      const double product = attention_.scale * queries.at(row, head * size + i) *
                             entry.key(head / (query_heads / kv_heads), i);
      score += product;
      product_squares += product * product;
    }
    const double error = std::exp(score) * (product_error * std::sqrt(product_squares) +
                                            rounding_of(activations_) + decoded);
    total += std::exp(score);
    worst += error;
    squares += error * error;
  }
  return std::min(2 * worst, 5 * std::sqrt(squares)) / total + 0x1p-20;
}

}  // namespace keel::test
