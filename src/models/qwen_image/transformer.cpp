#include "models/qwen_image/transformer.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"
#include "runtime/collectives.h"

namespace keel::models::qwen_image {
namespace {

using layers::Slab;
using layers::TwoStreamBatch;

constexpr int kTextsInScene = 2;

// The ends of the model are small, and would lose too much if they were quantized.
layers::LinearSpec outer_projection(const std::string& name, int inputs, int outputs) {
  return {.inputs = inputs,
          .parts = {{name, outputs}},
          .bias = true,
          .stays_float = true,
          .float_output = true};
}

layers::LinearSpec patch_embedding(const Shape& shape) {
  layers::LinearSpec spec = outer_projection("img_in", shape.patch_values(), shape.hidden());
  if (shape.is_joy)
    spec.stored_shape = {shape.hidden(), shape.channels, 1, Shape::kPatchSide, Shape::kPatchSide};
  return spec;
}

std::vector<layers::Linear> load_text_embedding(layers::Loader& load, const Shape& shape) {
  const std::string at = "condition_embedder.text_embedder.linear_";
  layers::LinearSpec first =
      outer_projection(shape.is_joy ? at + "1" : "txt_in", shape.text_width, shape.hidden());
  if (!shape.is_joy) {
    first.norm = {load, "txt_norm", {ops::NormKind::rms, 1e-6F}, shape.text_width};
    return {{load, first}};
  }
  first.epilogue = ops::Epilogue::gelu_tanh;
  first.float_output = false;
  return {{load, first}, {load, outer_projection(at + "2", shape.hidden(), shape.hidden())}};
}

// The inputs wait where the heads will be.
TwoStreamBatch reserve_batch(layers::Loader& load, const Shape& shape, int rows, int pages) {
  const int hidden = shape.hidden();
  const DType activation = load.activation_dtype();
  const auto matrix = [&](const char* name, DType dtype, int columns, std::size_t least_bytes = 0) {
    const std::size_t bytes = std::max(size_of(dtype) * columns, least_bytes);
    return Matrix{load.array<std::byte>(name, rows, bytes), dtype, 0, columns, columns};
  };
  const ops::HeadShape heads{shape.heads, shape.heads, shape.head_size, load.precision().cache};
  const std::size_t page_bytes = heads.token_bytes() * ops::kPageTokens;
  return {.residual = matrix("streams", DType::f32, hidden),
          .passing = matrix("passing rows", activation, hidden),
          .heads = matrix("heads", activation, 3 * hidden,
                          sizeof(float) * std::max(shape.text_width, shape.patch_values())),
          .angles = matrix("angles", DType::f32, shape.head_size),
          .cache = {load.array<std::byte>("pages", pages, page_bytes), page_bytes}};
}

}  // namespace

Transformer::Transformer(layers::Loader& load, const Shape& shape, int seats, int most_tokens)
    : device_(load.device()),
      ranks_(load.features().ranks),
      rank_(ranks_ != nullptr ? ranks_->rank() : 0),
      shape_(shape),
      most_tokens_(most_tokens),
      scenes_(seats),
      modulations_(load, shape, first_time_row(seats)),
      embed_patches_(load, patch_embedding(shape)),
      embed_text_(load_text_embedding(load, shape)),
      project_(load, outer_projection("proj_out", shape.hidden(), shape.patch_values())),
      frequencies_(load.constants(shape.frequencies())),
      rope_(load.select<ops::RopeAngles>({.pairs = shape.head_size / 2, .axes = ops::kRopeAxes})),
      places_(load.array<std::int32_t>("places", most_tokens, ops::kRopeAxes)),
      time_rows_(load.array<std::int32_t>("time rows", most_tokens)),
      velocities_(load.array<float>("velocities", most_tokens, shape.patch_values())) {
  for (int index = 0; index < shape.layers; ++index) blocks_.emplace_back(load, shape.block(index));
  const int sequences = kTextsInScene * seats;
  const int pages = most_tokens / ops::kPageTokens + sequences;
  for (const char* name : {"pictures", "texts", "sequences"})
    ports_.emplace_back(load, layers::SlabPort::Spec{name, most_tokens, 2 * sequences, pages});
  memory_ = reserve_batch(load, shape, most_tokens, pages);
}

void Transformer::seat(int seat, Scene scene) {
  if (shape_.references_are_clean && scene.grids.size() > 1) modulations_.compute({{0.0F}}, 0);
  scenes_.at(seat) = std::move(scene);
}

std::vector<std::vector<float>> Transformer::predict(std::span<const Query> queries) const {
  std::vector<std::vector<float>> velocities;
  std::vector<Sequence> batch;
  int rows = 0;
  for (const Query& query : queries) {
    const Scene& scene = scenes_.at(query.seat);
    if (query.step % Modulations::kTimesAtOnce == 0) {
      const std::span ahead = std::span(scene.times).subspan(query.step);
      modulations_.compute(
          ahead.first(std::min<std::size_t>(ahead.size(), Modulations::kTimesAtOnce)),
          first_time_row(query.seat));
    }
    const auto patches =
        static_cast<int>((query.patches.size() + scene.references.size()) / shape_.patch_values());
    for (const std::vector<float>& text : scene.texts) {
      const auto tokens = static_cast<int>(text.size() / shape_.text_width);
      require(patches + tokens <= most_tokens_, "a picture has more tokens than was planned");
      if (rows + patches + tokens > most_tokens_) {
        run(std::exchange(batch, {}), velocities);
        rows = 0;
      }
      batch.push_back({scene, query, text, {patches, tokens}});
      rows += patches + tokens;
    }
  }
  run(batch, velocities);
  return velocities;
}

void Transformer::run(std::span<const Sequence> sequences,
                      std::vector<std::vector<float>>& velocities) const {
  std::vector<RowDeal::Lengths> lengths(sequences.size());
  std::ranges::transform(sequences, lengths.begin(), &Sequence::lengths);
  const RowDeal deal(lengths, ranks_ != nullptr ? ranks_->layout().ranks() : 1);
  const TwoStreamBatch batch = stage(sequences, deal);
  embed(sequences, deal.hands[rank_], batch);

  Matrix before = modulations_.of_block(0).top(0);
  for (int index = 0; index < shape_.layers; ++index) {
    const Matrix table = modulations_.of_block(index);
    blocks_[index].store_keys(batch, table, std::exchange(before, table));
    gather(batch.cache.base, deal,
           [&](const RowDeal::Hand& hand) { return hand.pages * batch.cache.page_stride; });
    // Nothing reads the text after the last block.
    blocks_[index].finish(batch, table, index + 1 < shape_.layers ? TwoStreamBatch::kStreams : 1);
  }
  blocks_.back().conclude(batch, before, modulations_.last_scales(), modulations_.last_shifts());

  const std::vector<float> dealt = read_out(deal, batch);
  const std::size_t first = velocities.size();
  velocities.resize(first + sequences.size());
  auto next = dealt.begin();
  for (const RowDeal::Hand& hand : deal.hands) {
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      const auto from =
          std::exchange(next, next + hand.runs[0][i].positions.count * project_.outputs());
      velocities[first + i].insert(velocities[first + i].end(), from, next);
    }
  }
  for (std::size_t i = 0; i < sequences.size(); ++i)
    velocities[first + i].resize(sequences[i].query.patches.size());
}

auto Transformer::mark(std::span<const Sequence> sequences, const RowDeal::Hand& hand) const
    -> Marks {
  Marks streams[TwoStreamBatch::kStreams];
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    const auto& [scene, query, text, lengths] = sequences[i];
    const std::vector<std::int32_t> places = shape_.places(scene.grids, lengths[1]);
    const int time_row = first_time_row(query.seat) + query.step % Modulations::kTimesAtOnce;
    for (int stream = 0; Marks & marks : streams) {
      const Range run = hand.runs[stream][i].positions;
      const bool may_be_clean = stream++ == 0 && shape_.references_are_clean;
      for (int row = run.first; run.holds(row); ++row) {
        std::copy_n(&places[row * ops::kRopeAxes], ops::kRopeAxes,
                    std::back_inserter(marks.places));
        marks.time_rows.push_back(may_be_clean && row >= scene.grids[0].pixels() ? 0 : time_row);
      }
    }
  }
  std::ranges::copy(streams[1].places, std::back_inserter(streams[0].places));
  std::ranges::copy(streams[1].time_rows, std::back_inserter(streams[0].time_rows));
  return std::move(streams[0]);
}

TwoStreamBatch Transformer::stage(std::span<const Sequence> sequences, const RowDeal& deal) const {
  const RowDeal::Hand& hand = deal.hands[rank_];
  const Marks marks = mark(sequences, hand);
  TwoStreamBatch batch = memory_;
  layers::upload(device_, places_, marks.places);
  batch.time_rows = layers::upload(device_, time_rows_, marks.time_rows);
  std::vector both = hand.runs[0];
  std::ranges::copy(hand.runs[1], std::back_inserter(both));
  batch.streams = {ports_[0].send(hand.runs[0], deal.pages),
                   ports_[1].send(hand.runs[1], deal.pages)};
  for (Slab& slab : batch.streams[1]) slab.first += hand.rows[0];
  batch.slabs = ports_[2].send(both, deal.pages);
  for (const Slab& slab : batch.slabs)
    rope_({frequencies_.data(), places_ + slab.first * ops::kRopeAxes, slab.of(batch.angles)});
  return batch;
}

void Transformer::embed(std::span<const Sequence> sequences, const RowDeal::Hand& hand,
                        const TwoStreamBatch& batch) const {
  auto* next = static_cast<float*>(batch.heads.data);
  // Of the `run`, uploads what lies in `values`, whose rows start at position `first`.
  const auto send = [&](const std::vector<float>& values, int columns, int first, Range run) {
    const int from = std::max(run.first - first, 0);
    const int end =
        std::min(run.first + run.count - first, static_cast<int>(values.size() / columns));
    if (from >= end) return;
    device_.upload(next, &values[from * columns], sizeof(float) * (end - from) * columns);
    next += (end - from) * columns;
  };
  const auto inputs = [&](int columns) {
    return Matrix{batch.heads.data, DType::f32, 0, columns, columns};
  };

  const int patch = shape_.patch_values();
  for (std::size_t i = 0; const auto& [scene, query, text, lengths] : sequences) {
    const Range run = hand.runs[0][i++].positions;
    send(query.patches, patch, 0, run);
    send(scene.references, patch, static_cast<int>(scene.grids[0].pixels()), run);
  }
  for (const Slab& slab : batch.streams[0])
    embed_patches_(slab.step, slab.of(inputs(patch)), slab.of(batch.residual));

  next = static_cast<float*>(batch.heads.data);
  for (std::size_t i = 0; const Sequence& sequence : sequences)
    send(sequence.text, shape_.text_width, sequence.lengths[0], hand.runs[1][i++].positions);
  for (const Slab& slab : batch.streams[1]) {
    Matrix rows = inputs(shape_.text_width).slice_rows(slab.first - hand.rows[0], 0);
    if (embed_text_.size() > 1) {
      embed_text_[0](slab.step, rows, slab.of(batch.passing));
      rows = slab.of(batch.passing);
    }
    embed_text_.back()(slab.step, rows, slab.of(batch.residual));
  }
}

// Returns every rank's rows of the first stream, rank by rank.
std::vector<float> Transformer::read_out(const RowDeal& deal, const TwoStreamBatch& batch) const {
  const int columns = project_.outputs();
  int rows = 0;
  for (int rank = 0; const RowDeal::Hand& hand : deal.hands) {
    const Matrix own{velocities_ + rows * columns, DType::f32, hand.rows[0], columns, columns};
    rows += own.rows;
    if (rank++ != rank_) continue;
    for (const Slab& slab : batch.streams[0])
      project_(slab.step, slab.of(batch.passing), slab.of(own));
  }
  gather(velocities_, deal,
         [&](const RowDeal::Hand& hand) { return sizeof(float) * hand.rows[0] * columns; });
  std::vector<float> values(rows * columns);
  device_.download(values.data(), velocities_, sizeof(float) * values.size());
  device_.synchronize();
  return values;
}

void Transformer::gather(void* parts, const RowDeal& deal,
                         FunctionRef<std::size_t(const RowDeal::Hand&)> bytes) const {
  if (ranks_ == nullptr) return;
  std::vector<std::size_t> sizes;
  std::size_t total = 0;
  for (const RowDeal::Hand& hand : deal.hands)
    total += sizes.emplace_back(bytes(hand) / sizeof(float));
  ranks_->gather({static_cast<float*>(parts), total}, sizes);
}

}  // namespace keel::models::qwen_image
