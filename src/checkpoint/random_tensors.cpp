#include "checkpoint/random_tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numbers>
#include <tuple>

#include "base/rounding.h"

namespace keel {
namespace {

constexpr int kPoolValues = 1 << 17;
constexpr int kLongestPiece = 1024;
constexpr float kLogitDeviation = 3;

std::uint64_t scramble(std::uint64_t value) {
  constexpr std::uint64_t kOdd = 0xd6e8feb86659fd93ULL;
  value = (value ^ value >> 32) * kOdd;
  value = (value ^ value >> 32) * kOdd;
  return value ^ value >> 32;
}

Distribution distribution_of(const TensorSpec& spec) {
  if (spec.typical) return *spec.typical;
  const float unit_gain = 1 / std::sqrt(static_cast<float>(spec.columns));
  switch (spec.role) {
    case TensorRole::projection: return {0, unit_gain};
    case TensorRole::vocabulary: return {0, kLogitDeviation * unit_gain};
    case TensorRole::gain: return {1, 0.1F};
    case TensorRole::gain_less_one: return {0, 0.1F};
    case TensorRole::bias: break;
  }
  return {0, 0.02F};
}

using Pool = std::vector<std::byte>;

Pool make_pool(WeightFormat format, Distribution distribution) {
  std::vector<float> values(kPoolValues + kLongestPiece);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float uniform = static_cast<float>(scramble(i + 1) >> 40) * 0x1p-23F - 1;
    values[i] = distribution.mean + distribution.deviation * std::numbers::sqrt3_v<float> * uniform;
  }
  Pool pool(row_bytes(format, static_cast<int>(values.size())));
  encode_row(format, values, pool.data());
  return pool;
}

// Each row is a few pieces of the pool, from places of their own, so that no two rows are alike.
WeightSource draw_rows(const Pool& pool, const TensorSpec& spec, WeightFormat format) {
  std::uint64_t seed = 0;
  for (const unsigned char letter : spec.name) seed = scramble(seed + letter);
  const int group = is_quantized(format) ? kQuantGroup : 1;
  const std::size_t group_bytes = row_bytes(format, group);
  const std::size_t last_place = kPoolValues / group - 1;
  const std::size_t stride = row_bytes(format, spec.columns);
  const std::size_t piece =
      row_bytes(format, std::min(kLongestPiece, round_up(ceil_div(spec.columns, 4), group)));
  return {format, spec.rows, spec.columns, [=, &pool](int first, int count, std::byte* into) {
            for (int row = first; row < first + count; ++row, into += stride) {
              for (std::size_t done = 0; done < stride; done += piece) {
                const std::size_t place = scramble(seed + row * stride + done) & last_place;
                std::memcpy(into + done, &pool[place * group_bytes],
                            std::min(piece, stride - done));
              }
            }
          }};
}

class RandomTensors final : public TensorStore {
 public:
  explicit RandomTensors(WeightFormat format) : format_(format) {}

  WeightFormat main_format() const override { return format_; }
  bool contains(const std::string&) const override { return false; }
  std::vector<std::string> unused(const std::set<std::string>&) const override { return {}; }

  WeightFormat stored_format(const TensorSpec& spec) const override {
    const bool stays_float = spec.stays_float || spec.columns % kQuantGroup != 0;
    return is_quantized(format_) && stays_float ? WeightFormat::f16 : format_;
  }

  WeightSource open(const TensorSpec& spec, WeightFormat format) const override {
    const Distribution distribution = distribution_of(spec);
    const std::lock_guard lock(mutex_);
    Pool& pool = pools_[{format, distribution.mean, distribution.deviation}];
    if (pool.empty()) pool = make_pool(format, distribution);
    return draw_rows(pool, spec, format);
  }

 private:
  WeightFormat format_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<WeightFormat, float, float>, Pool> pools_;
};

}  // namespace

std::unique_ptr<TensorStore> make_random_tensors(WeightFormat stored_format) {
  return std::make_unique<RandomTensors>(stored_format);
}

}  // namespace keel
