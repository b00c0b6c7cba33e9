#include "checkpoint/random_tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numbers>
#include <tuple>

#include "base/rounding.h"
#include "tensor/block.h"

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

std::uint64_t seed_of(const TensorSpec& spec) {
  std::uint64_t seed = 0;
  for (const unsigned char letter : spec.name) seed = scramble(seed + letter);
  return seed;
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

// For formats with no encoder: any codes, under scales that give about the deviation.
template <WeightFormat kFormat>
void draw_blocks(float deviation, std::span<std::byte> pool) {
  using B = Block<kFormat>;
  constexpr int kCodes = 1 << B::kCoding.bits;
  constexpr int kStep = B::kCoding.steps > 0 ? 32 : 1;
  std::uint64_t draws = 0;
  const auto below = [&](int bound) { return static_cast<int>(scramble(++draws) % bound); };
  const float spread = B::kCoding.numbers == Numbers::iq4 ? 67
                       : B::kCoding.has_table()           ? 6
                                                          : 0.29F * kCodes;
  for (std::size_t at = 0; at < pool.size(); at += B::kBytes) {
    const float scale =
        deviation / (spread * kStep) * (0.75F + static_cast<float>(below(64)) / 128);
    B block;
    if constexpr (B::kCoding.scale == ScaleType::e8m0) {
      block.scale = {static_cast<std::uint8_t>(128 + std::lround(std::log2(scale)))};
    } else {
      block.scale = from_float<typename B::Scale>(scale);
    }
    block.min = from_float<F16>(-scale * (kCodes - 1) / 2);
    block.zero = static_cast<std::int8_t>((kCodes == 16 ? 8 : 0) - below(2));
    for (std::int8_t& step : block.steps) step = static_cast<std::int8_t>(kStep - 8 + below(17));
    std::copy_n(block.steps.begin(), block.min_steps.size(), block.min_steps.begin());
    for (std::uint8_t& code : block.codes) code = static_cast<std::uint8_t>(below(kCodes));
    block.store(&pool[at]);
  }
}

Pool make_pool(WeightFormat format, Distribution distribution) {
  Pool pool(row_bytes(format, kPoolValues + kLongestPiece));
  if (!has_encoder(format)) {
    visit_quantized(format, [&]<WeightFormat kFormat>(Format<kFormat>) {
      draw_blocks<kFormat>(distribution.deviation, pool);
    });
    return pool;
  }
  std::vector<float> values(kPoolValues + kLongestPiece);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float uniform = static_cast<float>(scramble(i + 1) >> 40) * 0x1p-23F - 1;
    values[i] = distribution.mean + distribution.deviation * std::numbers::sqrt3_v<float> * uniform;
  }
  encode_row(format, values, pool.data());
  return pool;
}

// Each row is a few pieces of the pool, from places of their own, so that no two rows are alike.
WeightSource draw_rows(const Pool& pool, const TensorSpec& spec, WeightFormat format) {
  const std::uint64_t seed = seed_of(spec);
  const int group = block_columns(format);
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

// Any bits give values whose deviation is about 1.
TrellisSource draw_trellis(const TensorSpec& spec, const TrellisShape& shape) {
  const std::uint64_t seed = seed_of(spec);
  const std::size_t words = shape.band_bytes() / 4;
  return {shape, std::vector<float>(shape.columns, 1),
          std::vector<float>(shape.rows, distribution_of(spec).deviation),
          [=](int band, std::uint32_t* into) {
            for (std::size_t i = 0; i < words; ++i) into[i] = scramble(seed + band * words + i);
          }};
}

class RandomTensors final : public TensorStore {
 public:
  RandomTensors(WeightFormat format, const quantized::Scheme& scheme)
      : format_(format),
        projections_(
            scheme.groupings.empty()
                ? format
                : quantized::format_for(scheme.groupings[0], /*has_float32_scales=*/false)),
        scheme_(scheme) {}

  WeightFormat main_format() const override { return format_; }
  bool contains(const std::string&) const override { return false; }
  bool is_random() const override { return true; }
  std::vector<std::string> unused(const std::set<std::string>&) const override { return {}; }

  WeightFormat stored_format(const TensorSpec& spec) const override {
    WeightFormat wanted = spec.role == TensorRole::projection ? projections_ : format_;
    if (scheme_.has_mxfp4_experts && spec.name.find(".experts.") != std::string::npos)
      wanted = WeightFormat::mxfp4;
    if (!spec.stays_float && spec.columns % block_columns(wanted) == 0) return wanted;
    return is_quantized(format_) ? WeightFormat::f16 : format_;
  }

  WeightSource open(const TensorSpec& spec, WeightFormat format) const override {
    const Distribution distribution = distribution_of(spec);
    const std::lock_guard lock(mutex_);
    Pool& pool = pools_[{format, distribution.mean, distribution.deviation}];
    if (pool.empty()) pool = make_pool(format, distribution);
    return draw_rows(pool, spec, format);
  }

  std::optional<TrellisShape> trellis_shape(const TensorSpec& spec) const override {
    const bool is_head = spec.name.ends_with("lm_head.weight");
    const int bits = is_head ? scheme_.trellis_head_bits : scheme_.trellis_bits;
    if (bits == 0 || spec.stays_float || !spec.shape.empty() ||
        (spec.role != TensorRole::projection && !is_head))
      return std::nullopt;
    return TrellisShape{round_up(spec.rows, kTrellisBlock), round_up(spec.columns, kTrellisBlock),
                        bits, scheme_.codebook};
  }

  TrellisSource open_trellis(const TensorSpec& spec) const override {
    return draw_trellis(spec, trellis_shape(spec).value());
  }

 private:
  WeightFormat format_;
  WeightFormat projections_;
  quantized::Scheme scheme_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<WeightFormat, float, float>, Pool> pools_;
};

}  // namespace

std::unique_ptr<TensorStore> make_random_tensors(WeightFormat stored_format,
                                                 const quantized::Scheme& scheme) {
  return std::make_unique<RandomTensors>(stored_format, scheme);
}

}  // namespace keel
