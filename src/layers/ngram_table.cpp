#include "layers/ngram_table.h"

#include <algorithm>
#include <limits>

#include "base/thread_pool.h"
#include "checkpoint/stored_tensors.h"

namespace keel::layers {
namespace {

using Numbers = std::vector<std::int64_t>;

// SplitMix64's stream from the seed, made odd and small enough for any token's product to fit.
Numbers derive_multipliers(const NgramTable::Spec& spec) {
  const std::uint64_t choices = std::numeric_limits<std::int64_t>::max() / spec.vocabulary / 2;
  const std::uint64_t seed = spec.seed + std::uint64_t{10007} * spec.earlier_tables;
  Numbers multipliers;
  for (int back = 0; back < spec.ngrams.longest; ++back) {
    std::uint64_t bits = seed + 0x9e3779b97f4a7c15ULL * (back + 2);
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    multipliers.push_back(static_cast<std::int64_t>((bits ^ bits >> 31) % choices * 2 + 1));
  }
  return multipliers;
}

// Every head of every table has the next prime.
Numbers derive_sizes(const NgramTable::Spec& spec) {
  const int heads = spec.ngrams.all_heads();
  Numbers primes;
  for (std::int64_t number = std::max(spec.least_rows, 2);
       std::ssize(primes) < std::int64_t{heads} * (spec.earlier_tables + 1); ++number) {
    std::int64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) primes.push_back(number);
  }
  return {primes.end() - heads, primes.end()};
}

Numbers read_constants(Loader& load, const NgramTable::Spec& spec) {
  const auto stored_or = [&](const char* name, Numbers derived) {
    const StoredTensor* tensor = load.tensors().find(spec.prefix + name);
    if (tensor == nullptr) return derived;
    load.mark_used(tensor->name);
    return read_integers(*tensor, {derived.size()});
  };
  constexpr std::int64_t kMostRows = std::numeric_limits<std::int32_t>::max();
  Numbers constants = stored_or("layer_multipliers", derive_multipliers(spec));
  const Numbers sizes = stored_or("ngram_heads_vocab_sizes", derive_sizes(spec));
  Numbers firsts{0};
  for (const std::int64_t size : sizes) {
    require(size > 0 && size <= kMostRows, "{}ngram_heads_vocab_sizes holds {}", spec.prefix, size);
    firsts.push_back(firsts.back() + size);
  }
  firsts.pop_back();
  firsts = stored_or("ngram_heads_offsets", firsts);
  for (std::size_t head = 0; head < sizes.size(); ++head) {
    require(firsts[head] >= 0 && firsts[head] <= kMostRows - sizes[head],
            "{}ngram_heads_offsets holds {}, but a table has at most {} rows", spec.prefix,
            firsts[head], kMostRows);
  }
  constants.insert(constants.end(), sizes.begin(), sizes.end());
  constants.insert(constants.end(), firsts.begin(), firsts.end());
  return constants;
}

std::int64_t rows_reached(const ops::NgramRows::Spec& ngrams, const Numbers& constants) {
  std::int64_t rows = 0;
  for (int at = ngrams.longest; at < ngrams.longest + ngrams.all_heads(); ++at)
    rows = std::max(rows, constants[at] + constants[at + ngrams.all_heads()]);
  return rows;
}

}  // namespace

NgramTable::NgramTable(Loader& load, const Spec& spec)
    : NgramTable(load, spec, read_constants(load, spec)) {}

NgramTable::NgramTable(Loader& load, const Spec& spec, const Numbers& constants)
    : device_(&load.device()),
      threads_(load.features().host.threads),
      hash_(load.select<ops::NgramRows>(spec.ngrams)),
      constants_(load.indices(
          {reinterpret_cast<const std::int32_t*>(constants.data()), 2 * constants.size()})),
      table_(load.tensors(), spec.prefix + "ngram_embedding", rows_reached(spec.ngrams, constants),
             spec.columns / spec.ngrams.all_heads()),
      tokens_(load, spec.ngrams.longest - 1, 1, DType::f32),
      numbers_(load.rows("n-grams", spec.ngrams.all_heads(), DType::f32)),
      staged_numbers_(load.staged_rows("n-grams", numbers_.columns, numbers_.dtype)),
      embedded_(load.rows("embedded n-grams", spec.columns, load.activation_dtype())),
      staged_(load.staged_rows("embedded n-grams", spec.columns, embedded_.dtype)) {
  for (const std::string& name : table_.tensor_names()) load.mark_used(name);
}

ops::RecentRows NgramTable::tokens(const Step& step) const {
  return tokens_.with(step,
                      {const_cast<Token*>(step.batch.tokens), DType::f32, step.batch.rows, 1, 1});
}

Matrix NgramTable::operator()(const Step& step) const {
  const int rows = step.batch.rows;
  hash_({step.batch, tokens(step), reinterpret_cast<const std::int64_t*>(constants_.data()),
         numbers_.row<std::int32_t>(0)});
  device_->download(staged_numbers_.data, numbers_.data, sizeof(Token) * rows * numbers_.columns);
  device_->queue_on_host([this, rows] {
    // Threads also let the pages that are not in memory be read side by side.
    if (threads_ != nullptr && rows > 1)
      return threads_->for_each(rows, [&](int row, int) { look_up(row); });
    for (int row = 0; row < rows; ++row) look_up(row);
  });
  device_->upload(embedded_.data, staged_.data, size_of(staged_.dtype) * rows * staged_.columns);
  return embedded_.top(rows);
}

void NgramTable::look_up(int row) const {
  thread_local std::vector<float> values;
  values.resize(staged_.columns);
  const std::size_t width = values.size() / numbers_.columns;
  for (int head = 0; head < numbers_.columns; ++head)
    table_.read(staged_numbers_.row<std::int32_t>(row)[head],
                std::span(values).subspan(head * width, width));
  encode_row(format_of(staged_.dtype), values,
             static_cast<std::byte*>(staged_.slice_rows(row, 1).data));
}

}  // namespace keel::layers
