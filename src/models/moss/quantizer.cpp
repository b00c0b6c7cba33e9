#include "models/moss/quantizer.h"

#include <cmath>
#include <numeric>

#include "models/moss/ladder.h"

namespace keel::models::moss {
namespace {

const std::string kQuantizer = std::string(CodecShape::kRoot) + "quantizer.";

// A codebook lives in a few dimensions. Both of its projections are folded into tables as wide as
// the residual.
class NarrowCodebook {
 public:
  NarrowCodebook(layers::Loader& load, const CodecShape& shape, int book)
      : load_(load),
        shape_(shape),
        root_(fmt::format("{}quantizers.{}.", kQuantizer, book)),
        entries_(load.read({root_ + "codebook.weight", shape.codes, shape.entry_width})) {}

  // The nearest entry is the one in the closest direction.
  std::pair<const layers::Weight*, layers::Vector> scores() const {
    const auto [filter, biases] = read("in_proj", shape_.width, shape_.entry_width);
    std::vector<float> scores(std::size_t{1} * shape_.codes * shape_.width);
    std::vector<float> offsets(shape_.codes);
    for (int code = 0; code < shape_.codes; ++code) {
      const std::span entry = entry_of(code);
      const float length =
          std::sqrt(std::inner_product(entry.begin(), entry.end(), entry.begin(), 0.0F));
      for (int i = 0; i < shape_.entry_width; ++i) {
        const float share = entry[i] / std::max(length, 1e-12F);
        offsets[code] += share * biases[i];
        for (int column = 0; column < shape_.width; ++column)
          scores[code * shape_.width + column] += share * filter[i * shape_.width + column];
      }
    }
    return {place(std::move(scores)), load_.constants(std::move(offsets))};
  }

  const layers::Weight* widened() const {
    const auto [filter, biases] = read("out_proj", shape_.entry_width, shape_.width);
    std::vector<float> rows;
    for (int code = 0; code < shape_.codes; ++code) {
      const std::span entry = entry_of(code);
      for (int column = 0; column < shape_.width; ++column)
        rows.push_back(std::inner_product(entry.begin(), entry.end(),
                                          &filter[column * entry.size()], biases[column]));
    }
    return place(std::move(rows));
  }

 private:
  std::span<const float> entry_of(int code) const {
    return std::span(entries_).subspan(code * shape_.entry_width, shape_.entry_width);
  }
  std::array<std::vector<float>, 2> read(const char* name, int inputs, int outputs) const {
    return {layers::SignalConvolution::read_filter(load_, {root_ + name, inputs, outputs}),
            load_.read({root_ + name + ".bias", outputs, 1, TensorRole::bias})};
  }
  const layers::Weight* place(std::vector<float> rows) const {
    return &load_.computed_matrix(std::move(rows), shape_.width, root_, DType::f32);
  }

  layers::Loader& load_;
  const CodecShape& shape_;
  std::string root_;
  std::vector<float> entries_;
};

}  // namespace

Quantizer::Quantizer(layers::Loader& load, const CodecShape& shape)
    : enter_(ordered_projection(load,
                                {.name = kQuantizer + "input_proj",
                                 .inputs = static_cast<int>(shape.encoder.order.size()),
                                 .outputs = shape.width,
                                 .is_fp32 = true},
                                shape.encoder.order)),
      leave_(ordered_projection(
          load,
          {kQuantizer + "output_proj", shape.width, static_cast<int>(shape.decoder.order.size())},
          shape.decoder.order, true)),
      search_(load, shape.codes, shape.width) {
  using Mode = layers::Embedding::Mode;
  for (int book = 0; book < shape.books; ++book) {
    const NarrowCodebook narrow(load, shape, book);
    const auto [scores, offsets] = narrow.scores();
    codebooks_.push_back({scores, offsets, narrow.widened()});
    entries_.emplace_back(load, *codebooks_.back().entries, book == 0 ? Mode::replace : Mode::add);
  }
}

void Quantizer::encode(const layers::Signals& signals, Matrix frames, Matrix spare,
                       Token* codes) const {
  enter_(signals, frames, spare);
  for (const auto& codebook : codebooks_)
    search_(codebook, spare, std::exchange(codes, codes + spare.rows));
}

void Quantizer::decode(const layers::Signals& signals, const Token* codes, Matrix spare,
                       Matrix frames) const {
  for (const layers::Embedding& entries : entries_)
    entries(std::exchange(codes, codes + spare.rows), spare);
  leave_(signals, spare, frames);
}

}  // namespace keel::models::moss
