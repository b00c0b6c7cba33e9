#include "models/bert/heads.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/linear.h"
#include "ops/gather.h"

namespace keel::models {
namespace {

using namespace layers;

// Brings fp32 rows with no gap between them to the host.
class HostRows {
 public:
  HostRows(Device& device, int rows, int columns)
      : device_(device), buffer_(device.allocate_staging(sizeof(float) * rows * columns)) {}

  Matrix fetch(Matrix rows) const {
    device_.download(buffer_.get(), rows.data, sizeof(float) * rows.rows * rows.columns);
    device_.synchronize();
    rows.data = buffer_.get();
    return rows;
  }

 private:
  Device& device_;
  Buffer buffer_;
};

std::vector<double> pool(Pooling pooling, const Matrix& states) {
  const float* start = states.row<float>(pooling == Pooling::last ? states.rows - 1 : 0);
  std::vector<double> pooled(start, start + states.columns);
  if (pooling == Pooling::cls || pooling == Pooling::last) return pooled;
  for (int row = 1; row < states.rows; ++row) {
    std::transform(pooled.begin(), pooled.end(), states.row<float>(row), pooled.begin(),
                   [&](double so_far, double value) {
                     return pooling == Pooling::max ? std::max(so_far, value) : so_far + value;
                   });
  }
  if (pooling == Pooling::max) return pooled;
  const double divisor = pooling == Pooling::mean ? states.rows : std::sqrt(states.rows);
  for (double& value : pooled) value /= divisor;
  return pooled;
}

class EmbeddingHead final : public PoolingHead {
 public:
  EmbeddingHead(Loader& load, const SentenceSettings& settings, const Norm& last_norm, int hidden,
                int max_tokens)
      : settings_(settings),
        last_norm_(last_norm),
        normalize_(load.select<ops::Norm>({last_norm.spec(), hidden})),
        host_(load.device(), max_tokens, hidden) {}

  std::vector<float> operator()(const FlatBatch& batch,
                                std::span<const int> lengths) const override {
    constexpr double kLeastLength = 1e-12;  // as in torch's normalize
    for (const Slab& slab : batch.slabs) {
      normalize_({last_norm_.weights(), slab.of(batch.residual), slab.of(batch.residual)});
    }
    const Matrix states = host_.fetch(batch.residual);
    std::vector<float> values;
    int first = 0;
    for (const int length : lengths) {
      const std::vector<double> pooled = pool(settings_.pooling, states.slice_rows(first, length));
      const double squares = std::inner_product(pooled.begin(), pooled.end(), pooled.begin(), 0.0);
      const double divisor = settings_.normalizes ? std::max(std::sqrt(squares), kLeastLength) : 1;
      for (const double value : pooled) values.push_back(static_cast<float>(value / divisor));
      first += length;
    }
    return values;
  }

 private:
  SentenceSettings settings_;
  Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  HostRows host_;
};

class ScoreHead final : public PoolingHead {
 public:
  ScoreHead(Loader& load, const SentenceSettings& settings, const Norm& last_norm, int hidden,
            const std::string& dense, const std::string& output)
      : device_(load.device()),
        sigmoid_(settings.sigmoid),
        starts_(load.array<std::int32_t>("first rows", load.max_rows())),
        firsts_(load.rows("first states", hidden, DType::f32)),
        projected_(load.rows("projected first states", hidden, DType::f32)),
        gather_(load.select<ops::Gather>({hidden})),
        dense_(load, {.norm = last_norm,
                      .inputs = hidden,
                      .parts = {{dense, hidden}},
                      .bias = true,
                      .stays_float = true,
                      .float_output = true}),
        weights_(load.read({output + ".weight", 1, hidden})),
        bias_(load.read({output + ".bias", 1, 1, TensorRole::bias})[0]),
        host_(device_, load.max_rows(), hidden) {}

  std::vector<float> operator()(const FlatBatch& batch,
                                std::span<const int> lengths) const override {
    const int count = static_cast<int>(lengths.size());
    std::vector<std::int32_t> starts(count);
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    gather_({batch.residual, upload(device_, starts_, starts), firsts_.top(count)});
    dense_({.batch = {.rows = count}}, firsts_, projected_);
    const Matrix projected = host_.fetch(projected_.top(count));

    std::vector<float> scores(count);
    for (int row = 0; row < count; ++row) {
      double score = bias_;
      for (int i = 0; i < projected.columns; ++i) {
        score += double{weights_[i]} * std::tanh(projected.row<float>(row)[i]);
      }
      scores[row] = static_cast<float>(sigmoid_ ? 1 / (1 + std::exp(-score)) : score);
    }
    return scores;
  }

 private:
  Device& device_;
  bool sigmoid_;
  std::int32_t* starts_;
  Matrix firsts_;
  Matrix projected_;
  ops::Planned<ops::Gather> gather_;
  Linear dense_;
  std::vector<float> weights_;
  float bias_;
  HostRows host_;
};

}  // namespace

std::unique_ptr<PoolingHead> make_embedding_head(Loader& load, const SentenceSettings& settings,
                                                 const Norm& last_norm, int hidden,
                                                 int max_tokens) {
  return std::make_unique<EmbeddingHead>(load, settings, last_norm, hidden, max_tokens);
}

std::unique_ptr<PoolingHead> make_score_head(Loader& load, const SentenceSettings& settings,
                                             const Norm& last_norm, int hidden,
                                             const std::string& dense, const std::string& output) {
  return std::make_unique<ScoreHead>(load, settings, last_norm, hidden, dense, output);
}

}  // namespace keel::models
