#pragma once

#include <span>
#include <vector>

#include "models/qwen_image/modulations.h"
#include "models/qwen_image/row_deal.h"
#include "ops/rope_angles.h"

namespace keel::models::qwen_image {

// All that stays the same over one picture's steps.
struct Scene {
  std::vector<Size> grids;                // in patches: of the picture, and then of each reference
  std::vector<float> references;          // their patches
  std::vector<std::vector<float>> texts;  // each is a sequence of its own
  std::vector<float> times;
};

// One step of the picture whose scene has a seat.
struct Query {
  int seat;
  int step;  // they must come in order
  std::vector<float> patches;
};

// The two-stream diffusion transformer. With several ranks, all must make the same calls.
class Transformer {
 public:
  Transformer(layers::Loader& load, const Shape& shape, int seats, int most_tokens);

  const Shape& shape() const { return shape_; }

  void seat(int seat, Scene scene);

  // The velocities of the picture's patches, for each query and each of its texts in turn.
  std::vector<std::vector<float>> predict(std::span<const Query> queries) const;

 private:
  struct Sequence {
    const Scene& scene;
    const Query& query;
    const std::vector<float>& text;
    RowDeal::Lengths lengths;
  };

  // Where this rank's rows lie, and what each is told of its time.
  struct Marks {
    std::vector<std::int32_t> places;
    std::vector<std::int32_t> time_rows;
  };

  int first_time_row(int seat) const { return 1 + seat * Modulations::kTimesAtOnce; }
  void run(std::span<const Sequence> sequences, std::vector<std::vector<float>>& velocities) const;
  Marks mark(std::span<const Sequence> sequences, const RowDeal::Hand& hand) const;
  layers::TwoStreamBatch stage(std::span<const Sequence> sequences, const RowDeal& deal) const;
  void embed(std::span<const Sequence> sequences, const RowDeal::Hand& hand,
             const layers::TwoStreamBatch& batch) const;
  std::vector<float> read_out(const RowDeal& deal, const layers::TwoStreamBatch& batch) const;
  void gather(void* parts, const RowDeal& deal,
              FunctionRef<std::size_t(const RowDeal::Hand&)> bytes) const;

  Device& device_;
  Collectives* ranks_;
  int rank_;
  Shape shape_;
  int most_tokens_;
  std::vector<Scene> scenes_;
  Modulations modulations_;
  layers::Linear embed_patches_;
  std::vector<layers::Linear> embed_text_;
  std::vector<layers::TwoStreamBlock> blocks_;
  layers::Linear project_;
  layers::Vector frequencies_;
  ops::Planned<ops::RopeAngles> rope_;
  std::vector<layers::SlabPort> ports_;  // for each stream, and for both
  layers::TwoStreamBatch memory_;        // its matrices have no rows
  std::int32_t* places_;
  std::int32_t* time_rows_;
  float* velocities_;
};

}  // namespace keel::models::qwen_image
