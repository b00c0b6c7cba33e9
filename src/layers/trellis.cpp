#include "layers/trellis.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "base/rounding.h"

namespace keel::layers {
namespace {

ops::TrellisSet::Spec spec_of(const Loader& load, const std::vector<Trellis::Part>& parts) {
  ops::TrellisSet::Spec set;
  for (const Trellis::Part& part : parts) {
    ops::Trellis::Spec& spec = set.parts.emplace_back(part.spec);
    spec.weight = part.stack.at(0).shape;
    spec.served = load.precision().served;
  }
  return set;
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

Trellis::Trellis(Loader& load, std::vector<Part> parts, ops::Lanes lanes)
    : op_(load.select<ops::TrellisSet>(spec_of(load, parts), lanes)) {
  for (Part& part : parts) {
    parts_.push_back({load.constants(stack_scales(part.stack, &TrellisSource::input_scales)),
                      load.constants(stack_scales(part.stack, &TrellisSource::output_scales)),
                      part.bias, &load.trellis_words(std::move(part.stack)), part.first_output});
  }
}

void Trellis::operator()(const ops::NormWeights& norm, Matrix input, Matrix output, int decode_rows,
                         const ops::Choice* choices) const {
  ops::TrellisSet::Args args{.decode_rows = decode_rows};
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const Held& part = parts_[i];
    args.parts.at(i) = {static_cast<const std::uint32_t*>(part.words->data),
                        part.input_scales.data(),
                        part.output_scales.data(),
                        part.bias.data(),
                        norm,
                        choices,
                        input,
                        output.slice_columns(part.first_output, op_.spec().parts[i].outputs)};
  }
  op_(args);
}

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
