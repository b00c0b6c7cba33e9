#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "layers/host_help.h"
#include "layers/precision.h"
#include "layers/share.h"
#include "layers/weights.h"
#include "ops/plan.h"
#include "state/arena.h"
#include "state/state_spec.h"

namespace keel {
class Adapter;
}

namespace keel::layers {

// Rearranges a weight once its parts are joined.
using Arrange = std::function<WeightSource(WeightSource)>;

// One weight, joined from tensors of the same width.
struct WeightSpec {
  std::vector<TensorSpec> parts;
  std::vector<std::vector<Range>> kept_rows;  // by part; where it has none, all are
  bool gated = false;  // the parts are a gate and an up projection, for Epilogue::swiglu
  Arrange arrange;
  Arrange arrange_values;  // of each part in fp32, for an order that quantized groups would hinder
  // The caller follows column_order(). Otherwise a weight that has one is widened to floats.
  bool takes_order = false;
  // If `arrange` keeps only these columns. Where they would cut its blocks, it is widened too.
  Range kept_columns;
};

struct HeadPlace {
  int layer;
  int head;
};

// What is asked of a model beyond plain text.
struct Features {
  int max_drafts = 0;
  bool draft_head = false;
  int max_picture_tokens = 0;
  std::vector<HeadPlace> alignment_heads;
  std::vector<Adapter*> adapters;  // from AdapterId 1
  Collectives* ranks = nullptr;    // if there are several
  HostHelp host;
  bool takes_sounds = false;
  int max_rows = std::numeric_limits<int>::max();  // in a call, where that is less than the plan's
};

// What a model's layers point into.
struct Resources {
  Resources(ops::Backend& backend, int max_rows)
      : weights(backend), arena(backend.device(), max_rows) {}

  Weights weights;
  Buffer weight_memory;
  Arena arena;
  std::vector<StateSpec> states;
  std::map<std::pair<std::string, std::size_t>, Buffer> staging;
  std::unique_ptr<Resources> on_host;
};

// What layers ask for as they are built: weights, kernels, rows and state. Requests are checked
// against the checkpoint at once, but no weight is loaded before finish().
class Loader {
 public:
  Loader(const TensorStore& tensors, ops::Plan& plan, const Precision& precision,
         Features features = {});

  const TensorStore& tensors() const { return tensors_; }
  const Precision& precision() const { return precision_; }
  const Features& features() const { return features_; }
  DType activation_dtype() const { return plan_.backend().activation_dtype(precision_.served); }
  Device& device() const { return plan_.backend().device(); }
  const ops::Plan& plan() const { return plan_; }
  int max_rows() const { return std::min(plan_.max_rows(), features_.max_rows); }

  // Whether this rank has the parts of a model that are not layers.
  bool leads() const { return features_.ranks == nullptr || features_.ranks->leads(); }
  // Calls `build` for each layer of this rank's stage, and returns them. Meanwhile, blocks take
  // this rank's share(). All that is built outside of it is whole.
  Range build_layers(int layers, FunctionRef<void(int)> build);
  const Share& share() const { return share_; }

  // Where the experts of the layer that is being built belong: here, or with the host's loader.
  Loader& for_experts();

  // The format that matrix() would give it.
  WeightFormat format_for(const WeightSpec& spec) const;

  // If it is not empty, matrix() gives the part's columns in this order.
  std::span<const std::int32_t> column_order(const WeightSpec& spec, int part) const;

  Weight& matrix(const WeightSpec& spec);
  // The same for a linear. Layers are built in the order in which they run.
  const Weight& projection(const WeightSpec& spec);
  // For a tensor that has a trellis_shape().
  TrellisSource trellis(const TensorSpec& tensor);
  // The words of weights of one shape, one after another.
  const Weight& trellis_words(std::vector<TrellisSource> stack);
  // Rows as they are, for a layout that an op defines.
  const Weight& placed(WeightSource source) {
    return resources_->weights.add_placed(std::move(source));
  }
  // A matrix that the caller has made of tensors that it read(). It is never quantized.
  // With no `dtype` it has the served one.
  const Weight& computed_matrix(std::vector<float> values, int columns, const std::string& name,
                                std::optional<DType> dtype = {});
  Vector vector(const WeightSpec& spec);
  Vector constants(std::vector<float> values);
  Vector indices(std::span<const std::int32_t> values);
  // Reads a small tensor at once, for constants that are made from it.
  std::vector<float> read(const TensorSpec& tensor);

  // For a tensor that the caller reads by itself.
  void mark_used(const std::string& name) { used_.insert(name); }

  // True if `copy` has the values of `original`. It then counts as used.
  bool is_copy(const TensorSpec& copy, const TensorSpec& original);

  template <class Op>
  ops::Planned<Op> select(const typename Op::Spec& spec, ops::Lanes lanes = ops::Lanes::apart) {
    return plan_.select<Op>(spec, lanes);
  }

  Matrix rows(const std::string& name, int columns, DType dtype) {
    return resources_->arena.rows(name, columns, dtype);
  }

  // In fp32, with each row at the kernels' alignment however few its columns.
  Matrix aligned_rows(const std::string& name, int columns);
  // Like rows(), in host memory for transfers.
  Matrix staged_rows(const std::string& name, int columns, DType dtype);

  // Arena memory for `count` times `each` values, where that does not follow from a step's rows.
  template <class T>
  T* array(const std::string& name, std::size_t count, std::size_t each = 1) {
    return static_cast<T*>(reserve(name, count, sizeof(T) * each));
  }

  StateId declare(const StateSpec& state);
  const std::vector<StateSpec>& states() const { return resources_->states; }

  // Of the weights that were asked for so far.
  std::size_t weight_bytes() const { return resources_->weights.bytes(); }
  std::size_t arena_bytes() const { return resources_->arena.bytes(); }

  const std::vector<TensorSpec>& matrices() const { return matrices_; }

  // The checkpoint's tensors that no layer asked for.
  std::vector<std::string> unused() const;

  // Loads the weights, or throws before reading any if the device has no room for them.
  std::unique_ptr<Resources> finish();
  // The same, into weight_bytes() of the caller's memory.
  std::unique_ptr<Resources> finish(std::byte* memory);

  // Whether --quantization int4 would be of little help.
  bool is_small() const;

 private:
  void log_formats() const;
  void* reserve(const std::string& name, std::size_t count, std::size_t bytes_each);
  WeightSource join(const WeightSpec& spec, WeightFormat format);

  const TensorStore& tensors_;
  ops::Plan& plan_;
  Precision precision_;
  Features features_;
  Share share_;
  std::optional<int> layer_;  // that is being built
  bool has_experts_ = false;
  std::unique_ptr<Loader> host_;
  std::unique_ptr<Resources> resources_;
  Weight* last_projection_ = nullptr;
  std::set<std::string> used_;
  std::vector<TensorSpec> matrices_;
  std::size_t trellis_bytes_ = 0;
  std::vector<std::string> left_as_float_;
  std::vector<std::string> widened_;
};

}  // namespace keel::layers
