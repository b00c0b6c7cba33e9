#include "checkpoint/gguf/tensors.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "base/checked.h"
#include "checkpoint/gguf/types.h"
#include "checkpoint/sources.h"

namespace keel::gguf {
namespace {

bool mentions(const TensorSpec& spec, std::string_view part) {
  return spec.name.find(part) != std::string::npos;
}

}  // namespace

Tensors::Tensors(const Config& metadata, std::vector<StoredTensor> tensors)
    : StoredTensors(metadata.origin(), std::move(tensors)) {
  const std::string family = metadata.text("general.architecture");
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", family, name); };
  experts_ = metadata.index(key("expert_count"), 0);
  if (family == "llama") {
    paired_head_size_ =
        metadata.size(key("attention.key_length"), metadata.size(key("embedding_length")) /
                                                       metadata.size(key("attention.head_count")));
  } else if (is_hybrid(family)) {
    naming_ = {true,
               metadata.size(key("block_count")) - metadata.index(key("nextn_predict_layers"), 0)};
    has_draft_head_ = naming_.layers < metadata.size(key("block_count"));
    key_heads_ = metadata.size(key("ssm.group_count"));
    value_heads_ = metadata.size(key("ssm.time_step_rank"));
    value_size_ = metadata.size(key("ssm.inner_size")) / value_heads_;
    if (value_size_ * value_heads_ != metadata.size(key("ssm.inner_size"))) {
      metadata.reject(key("ssm.inner_size"), "which is not a whole number of heads");
    }
  }
}

std::string Tensors::stored_name(const std::string& name) const {
  return stored_name_of(naming_, name);
}

std::vector<std::string> Tensors::unused(const std::set<std::string>& used) const {
  std::vector<std::string> names = StoredTensors::unused(used);
  const std::string head = fmt::format("blk.{}.", naming_.layers);
  std::erase_if(names,
                [&](const std::string& name) { return has_draft_head_ && name.starts_with(head); });
  return names;
}

WeightSource Tensors::rows_of(const StoredTensor& tensor, int rows, int columns) const {
  const TensorType& type = type_named(tensor.type, tensor.name);
  if (type.translate == nullptr) return StoredTensors::rows_of(tensor, rows, columns);
  const auto part = [&tensor, &type, rows, columns](Range kept) -> WeightSource {
    const auto bytes = [&](std::size_t count) { return count / type.columns * type.bytes; };
    const std::size_t stride = bytes(kept.count);
    const auto read = row_reader(tensor, bytes(columns), bytes(kept.first), stride);
    return {type.format, rows, kept.count,
            [&type, stride, read](int first, int count, std::byte* into) {
              std::vector<std::uint8_t> stored(count * stride);
              read(first, count, reinterpret_cast<std::byte*>(stored.data()));
              const std::size_t step = row_bytes(type.format, type.columns);
              for (std::size_t at = 0; at < stored.size(); at += type.bytes, into += step) {
                type.translate(&stored[at], into);
              }
            }};
  };
  return narrowable(part({0, columns}), part, type.columns);
}

WeightSource Tensors::as_stored(const TensorSpec& spec) const {
  TensorSpec stored = spec;
  stored.transposed = false;  // converters have done that
  const StoredTensor& tensor = at(stored_name(spec.name));
  // They also drop dimensions of 1.
  if (spec.shape.size() > tensor.shape.size()) std::erase(stored.shape, 1);
  if (spec.rows == 1 && !is_vector(spec.role) && tensor.shape.size() == 1)
    stored.shape = {spec.columns};
  const std::optional<int> expert = expert_in(spec.name);
  if (!expert) return StoredTensors::arranged(stored);
  stored.rows = checked_mul(experts_, spec.rows, label_of(tensor));
  stored.shape = {experts_, spec.rows, spec.columns};
  return slice_rows(StoredTensors::arranged(stored), *expert * spec.rows, spec.rows);
}

// GGUF has the first value head of every key head, then the second of each, and so on.
WeightSource Tensors::with_heads_by_key(const TensorSpec& spec, WeightSource source) const {
  const int each = value_heads_ / key_heads_;
  if (each == 1) return source;
  std::vector<std::int32_t> picks(value_heads_);
  for (int head = 0; head < value_heads_; ++head)
    picks[head] = head % each * key_heads_ + head / each;
  if (mentions(spec, ".out_proj.")) {
    if (value_size_ % block_columns(source.format) != 0) {
      source = convert(std::move(source), WeightFormat::f32, spec.name);
    }
    return pick_columns(source, std::move(picks), value_size_);
  }
  // The heads come last, after any queries and keys. A convolution has several rows for each value.
  const int taps = mentions(spec, ".conv1d.") ? spec.shape.back() : 1;
  const int run = source.rows == value_heads_ ? 1 : value_size_ * taps;
  const int before = source.rows - value_heads_ * run;
  WeightSource heads =
      pick_rows(slice_rows(source, before, value_heads_ * run), std::move(picks), run);
  return before == 0 ? heads : concatenate({slice_rows(source, 0, before), std::move(heads)});
}

WeightSource Tensors::arranged(const TensorSpec& spec) const {
  WeightSource source = as_stored(spec);
  const auto mapped = [&](float (*function)(float)) {
    return map_values(convert(std::move(source), WeightFormat::f32, spec.name), function);
  };
  if (spec.role == TensorRole::gain_less_one) return mapped([](float gain) { return gain - 1; });
  if (spec.name.ends_with(".A_log")) source = mapped([](float rate) { return std::log(-rate); });
  if (mentions(spec, ".linear_attn.") && spec.role != TensorRole::gain) {
    return with_heads_by_key(spec, std::move(source));
  }
  const bool rotates = mentions(spec, ".q_proj.") || mentions(spec, ".k_proj.");
  if (!rotates || paired_head_size_ == 0) return source;
  return separate_pairs(std::move(source), paired_head_size_);
}

}  // namespace keel::gguf
