#include "models/speaking/code_search.h"

#include "layers/flat_batch.h"
#include "models/speaking/parts.h"

namespace keel::models::speaking {
namespace {

constexpr int kSearchedRows = 64;

}  // namespace

CodeSearch::CodeSearch(layers::Loader& load, int codes, int width)
    : score_(load.select<ops::Linear>(
          {.weight = {WeightFormat::f32, codes, width}, .has_bias = true})),
      choose_(load.select<ops::Sample>({codes, kSearchedRows})),
      subtract_(load.select<ops::Embed>({score_.spec().weight, true})),
      scores_(rows_for(load, "code scores", kSearchedRows, codes)),
      greedy_(load.array<ops::SampleRow>("code draws", kSearchedRows)),
      minus_ones_(load.constants(std::vector<float>(kSearchedRows, -1))) {
  const std::vector<ops::SampleRow> draws(kSearchedRows);
  layers::upload(load.device(), greedy_, draws);
  load.device().synchronize();
}

void CodeSearch::operator()(const Codebook& codebook, Matrix left, Token* codes) const {
  for (const layers::Slab& slab : layers::cut_slabs(left.rows, kSearchedRows)) {
    const Matrix scores = scores_.top(slab.step.batch.rows);
    score_({.weight = codebook.scores->data,
            .bias = codebook.offsets.data(),
            .input = slab.of(left),
            .output = scores});
    choose_({scores, greedy_, nullptr, codes + slab.first});
    subtract_({codebook.entries->data, codes + slab.first, slab.of(left), minus_ones_.data()});
  }
}

}  // namespace keel::models::speaking
