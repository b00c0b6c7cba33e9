#include "checkpoint/stored_tensors.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "checkpoint/sources.h"

namespace keel {
namespace {

std::string spell(const std::vector<std::uint64_t>& shape) {
  std::string text;
  for (const std::uint64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace

std::string label_of(const StoredTensor& tensor) {
  return fmt::format("{}: tensor {}", tensor.file->path(), tensor.name);
}

void reject_shape(const StoredTensor& tensor, const std::vector<std::uint64_t>& implied) {
  fail("{} has shape {}, but the configuration implies {}", label_of(tensor), spell(tensor.shape),
       spell(implied));
}

void require_type(const StoredTensor& tensor, std::initializer_list<std::string_view> types) {
  require(std::ranges::count(types, tensor.type) > 0,
          "{} has type {}, which is not supported for it", label_of(tensor), tensor.type);
}

std::vector<std::int64_t> read_integers(const StoredTensor& tensor,
                                        const std::vector<std::uint64_t>& shape) {
  require_type(tensor, {"I32", "I64"});
  if (tensor.shape != shape) reject_shape(tensor, shape);
  if (tensor.type == "I64") return read_all<std::int64_t>(tensor);
  const std::vector values = read_all<std::int32_t>(tensor);
  return {values.begin(), values.end()};
}

std::uint64_t implied_bytes(const StoredTensor& tensor, int block_columns, int block_bytes) {
  const std::string label = label_of(tensor);
  require((tensor.shape.empty() ? 1 : tensor.shape.back()) % block_columns == 0,
          "{} is {}, but its rows are not whole groups of {}", label, tensor.type, block_columns);
  std::uint64_t values = 1;
  for (const std::uint64_t size : tensor.shape) values = checked_mul(values, size, label);
  return checked_mul<std::uint64_t>(values / block_columns, block_bytes, label);
}

decltype(WeightSource::read) row_reader(const StoredTensor& tensor, std::size_t row_bytes,
                                        std::size_t skipped, std::size_t kept) {
  // A shorter gap lies in pages that are read anyway, and costs less to copy than to skip.
  constexpr std::size_t kLeastGap = 4096;
  return [=, &tensor](int first, int count, std::byte* into) {
    const std::uint64_t start = tensor.offset + first * row_bytes + skipped;
    if (kept == row_bytes) return tensor.file->read(start, {into, count * kept});
    const int together = row_bytes - kept < kLeastGap ? 64 : 1;
    std::vector<std::byte> rows(together * row_bytes);
    for (int done = 0; done < count; done += together) {
      const int some = std::min(together, count - done);
      tensor.file->read(start + done * row_bytes, {rows.data(), (some - 1) * row_bytes + kept});
      for (int row = 0; row < some; ++row) into = std::copy_n(&rows[row * row_bytes], kept, into);
    }
  };
}

void check_extents(std::span<const StoredTensor> tensors) {
  std::vector<const StoredTensor*> ordered;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes > 0) ordered.push_back(&tensor);
  }
  std::ranges::sort(ordered, {}, &StoredTensor::offset);
  const StoredTensor* previous = nullptr;
  for (const StoredTensor* tensor : ordered) {
    const File& file = *tensor->file;
    const std::uint64_t end = checked_add(tensor->offset, tensor->bytes, label_of(*tensor));
    require(end <= file.size(), "{} is truncated: it has {} bytes, but tensor {} ends at {}",
            file.path(), file.size(), tensor->name, end);
    if (previous != nullptr && previous->offset + previous->bytes > tensor->offset) {
      fail("{} overlaps tensor {}", label_of(*tensor), previous->name);
    }
    previous = tensor;
  }
}

StoredTensors::StoredTensors(std::string origin, std::vector<StoredTensor> tensors)
    : origin_(std::move(origin)) {
  for (StoredTensor& tensor : tensors) {
    const auto [entry, is_new] = tensors_.try_emplace(tensor.name);
    require(is_new, "{} has two tensors named {}", origin_, tensor.name);
    entry->second = std::move(tensor);
  }
}

WeightFormat StoredTensors::main_format() const {
  std::map<WeightFormat, double> values{{WeightFormat::f32, 0}};
  for (const auto& [name, tensor] : tensors_) {
    if (!tensor.format || tensor.shape.size() < 2 || is_companion(name)) continue;
    values[*tensor.format] +=
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1.0, std::multiplies<double>());
  }
  return std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

bool StoredTensors::contains(const std::string& name) const {
  return tensors_.contains(stored_name(name));
}

const StoredTensor* StoredTensors::find(const std::string& stored_name) const {
  const auto entry = tensors_.find(stored_name);
  return entry != tensors_.end() ? &entry->second : nullptr;
}

const StoredTensor& StoredTensors::at(const std::string& stored_name) const {
  const StoredTensor* tensor = find(stored_name);
  if (tensor == nullptr) fail("{} has no tensor {}", origin_, stored_name);
  return *tensor;
}

WeightSource StoredTensors::rows_of(const StoredTensor& tensor, int rows, int columns) const {
  const auto part = [&tensor, rows, columns](Range kept) -> WeightSource {
    const auto bytes = [&](int count) { return row_bytes(*tensor.format, count); };
    return {*tensor.format, rows, kept.count,
            row_reader(tensor, bytes(columns), bytes(kept.first), bytes(kept.count))};
  };
  return narrowable(part({0, columns}), part);
}

WeightSource StoredTensors::arranged(const TensorSpec& spec) const {
  const StoredTensor& tensor = at(stored_name(spec.name));
  const int rows = spec.transposed ? spec.columns : spec.rows;
  const int columns = spec.transposed ? spec.rows : spec.columns;
  std::vector<std::uint64_t> shape{static_cast<std::uint64_t>(rows)};
  if (!is_vector(spec.role)) shape.push_back(columns);
  if (!spec.shape.empty()) shape.assign(spec.shape.begin(), spec.shape.end());
  if (tensor.shape != shape) reject_shape(tensor, shape);
  require(tensor.format && !(is_vector(spec.role) && is_quantized(*tensor.format)),
          "{} has type {}, which is not supported for it", label_of(tensor), tensor.type);
  WeightSource source = rows_of(tensor, rows, columns);
  return spec.transposed ? transpose(std::move(source)) : source;
}

WeightFormat StoredTensors::stored_format(const TensorSpec& spec) const {
  return arranged(spec).format;
}

WeightSource StoredTensors::open(const TensorSpec& spec, WeightFormat format) const {
  return convert(arranged(spec), format, label_of(at(stored_name(spec.name))));
}

std::vector<std::string> StoredTensors::unused(const std::set<std::string>& used) const {
  std::set<std::string> taken;
  for (const std::string& name : used) taken.insert(stored_name(name));
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors_) {
    if (!taken.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace keel
