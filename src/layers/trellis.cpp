#include "layers/trellis.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "base/rounding.h"

namespace keel::layers {
namespace {

ops::Trellis::Spec completed(const Loader& load, const std::vector<TrellisSource>& stack,
                             ops::Trellis::Spec spec) {
  spec.weight = stack.at(0).shape;
  spec.served = load.precision().served;
  return spec;
}

std::vector<float> stack_scales(std::vector<TrellisSource>& stack,
                                std::vector<float> TrellisSource::* scales) {
  std::vector<float> all;
  for (TrellisSource& source : stack) {
    const std::vector<float> own = std::exchange(source.*scales, {});
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace

Trellis::Trellis(Loader& load, std::vector<TrellisSource> stack, ops::Trellis::Spec spec,
                 Vector bias)
    : op_(load.select<ops::Trellis>(completed(load, stack, spec))),
      input_scales_(load.constants(stack_scales(stack, &TrellisSource::input_scales))),
      output_scales_(load.constants(stack_scales(stack, &TrellisSource::output_scales))),
      bias_(bias),
      words_(&load.trellis_words(std::move(stack))) {}

// Arranging a weight whose values are their own numbers shows where each goes.
std::vector<int> arranged_blocks(const Arrange& arrange, int count, bool of_columns) {
  std::vector<float> numbers(round_up(count, kTrellisBlock));
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  if (arrange) {
    const WeightSource source =
        arrange({WeightFormat::f32, of_columns ? 1 : count, of_columns ? count : 1,
                 [=](int first, int rows, std::byte* into) {
                   std::memcpy(into, &numbers[first], sizeof(float) * (of_columns ? count : rows));
                 }});
    numbers.resize(std::size_t{1} * source.rows * source.columns);
    source.read(0, source.rows, reinterpret_cast<std::byte*>(numbers.data()));
  }
  if (numbers.size() % kTrellisBlock != 0) return {};
  std::vector<int> blocks;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto number = static_cast<int>(numbers[i]);
    if (i % kTrellisBlock == 0) blocks.push_back(number / kTrellisBlock);
    if (number != blocks.back() * kTrellisBlock + static_cast<int>(i % kTrellisBlock)) return {};
  }
  return blocks;
}

}  // namespace keel::layers
