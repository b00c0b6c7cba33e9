#include "checkpoint/safetensors.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/checked.h"

namespace keel {
namespace {

namespace fs = std::filesystem;

// Headers and indexes can list 100,000 tensors, too many for Json's linear inserts.
using Table = nlohmann::json;

constexpr std::uint64_t kLargestHeader = 100'000'000;  // the format's own limit

std::optional<WeightFormat> format_named(const std::string& type) {
  if (type == "F32") return WeightFormat::f32;
  if (type == "F16") return WeightFormat::f16;
  if (type == "BF16") return WeightFormat::bf16;
  return std::nullopt;
}

// Or 0 for a type that Keel never reads.
int value_bytes(const std::string& type) {
  if (type == "I64") return 8;
  if (type == "F32" || type == "I32") return 4;
  if (type == "F16" || type == "BF16" || type == "I16") return 2;
  return type == "I8" || type == "U8" || type.starts_with("F8_") ? 1 : 0;
}

bool lists_sizes(const Table& entry, const char* key) {
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(), std::mem_fn(&Table::is_number_unsigned));
}

StoredTensor read_entry(const std::shared_ptr<const File>& file, std::uint64_t data_start,
                        const std::string& name, const Table& entry) {
  const std::string label = fmt::format("{}: tensor {}", file->path(), name);
  require(entry.contains("dtype") && entry["dtype"].is_string() && lists_sizes(entry, "shape") &&
              lists_sizes(entry, "data_offsets") && entry["data_offsets"].size() == 2,
          "{} needs a dtype, a shape and two data_offsets", label);
  const auto begin = entry["data_offsets"][0].get<std::uint64_t>();
  const auto end = entry["data_offsets"][1].get<std::uint64_t>();
  require(begin <= end, "{} ends before it begins", label);
  StoredTensor tensor{.name = name,
                      .file = file,
                      .offset = checked_add(data_start, begin, label),
                      .bytes = end - begin,
                      .shape = entry["shape"].get<std::vector<std::uint64_t>>(),
                      .type = entry["dtype"].get<std::string>()};
  tensor.format = format_named(tensor.type);
  if (const int size = value_bytes(tensor.type); size > 0) {
    const std::uint64_t implied = implied_bytes(tensor, 1, size);
    require(tensor.bytes == implied, "{} has {} bytes, but its shape implies {}", label,
            tensor.bytes, implied);
  }
  return tensor;
}

std::vector<StoredTensor> read_header(const std::string& path) {
  const auto file = std::make_shared<const File>(path);
  std::uint64_t length = 0;
  file->read(0, std::as_writable_bytes(std::span(&length, 1)));
  require(std::memcmp(&length, "version ", sizeof length) != 0,
          "{} is a Git LFS pointer, not the weights; run `git lfs pull`", path);
  require(length <= kLargestHeader, "{} is not a safetensors file", path);
  require(length <= file->size() - sizeof length, "{} is truncated: it ends inside its header",
          path);
  std::string text(length, '\0');
  file->read(sizeof length, std::as_writable_bytes(std::span(text)));
  const Table header = Table::parse(text, nullptr, false);
  require(header.is_object(), "{} is not a safetensors file: its header is no JSON object", path);

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const Table::object_t&>()) {
    if (name == "__metadata__") continue;
    tensors.push_back(read_entry(file, sizeof length + length, name, entry));
  }
  check_extents(tensors);
  return tensors;
}

// The tensors that the index assigns to each shard.
std::map<std::string, std::set<std::string>> read_index(const std::string& path) {
  const Table index = Table::parse(read_file(path), nullptr, false);
  require(index.contains("weight_map") && index["weight_map"].is_object(),
          "{} is not a JSON object with a weight_map", path);
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, shard] : index["weight_map"].get_ref<const Table::object_t&>()) {
    const fs::path file = shard.is_string() ? shard.get<std::string>() : "";
    require(!file.empty() && file.is_relative() && std::count(file.begin(), file.end(), "..") == 0,
            "{}: tensor {} is not assigned to a file inside the folder", path, name);
    shards[file].insert(name);
  }
  return shards;
}

std::vector<StoredTensor> read_shards(const fs::path& index) {
  std::vector<StoredTensor> tensors;
  for (auto& [shard, names] : read_index(index)) {
    const std::string path = index.parent_path() / shard;
    for (StoredTensor& tensor : read_header(path)) {
      names.erase(tensor.name);
      tensors.push_back(std::move(tensor));
    }
    if (!names.empty())
      fail("{} lacks tensor {}, which the index puts there", path, *names.begin());
  }
  return tensors;
}

void add_draft_head(const fs::path& folder, std::vector<StoredTensor>& tensors) {
  for (const char* name : kDraftHeadFiles) {
    const auto is_taken = [&](const StoredTensor& tensor) {
      return tensor.name.starts_with("mtp.") || tensor.file->path() == (folder / name).native();
    };
    std::error_code ignored;
    if (!fs::exists(folder / name, ignored) || std::ranges::any_of(tensors, is_taken)) continue;
    std::ranges::move(read_header(folder / name), std::back_inserter(tensors));
  }
}

// Checkpoints that came from TensorFlow still have its names.
void rename_old_norms(std::vector<StoredTensor>& tensors) {
  for (StoredTensor& tensor : tensors) {
    std::string& name = tensor.name;
    if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), name.npos, ".weight");
    if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), name.npos, ".bias");
  }
}

[[noreturn]] void explain_absence(const std::string& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    require(
        !name.starts_with("pytorch_model") && !name.starts_with("diffusion_pytorch_model.bin"),
        "{} has only PyTorch .bin weights, which Keel does not read; convert them to safetensors",
        folder);
  }
  fail("{} has neither model.safetensors nor model.safetensors.index.json", folder);
}

}  // namespace

std::vector<StoredTensor> list_safetensors_file(const std::string& path) {
  return read_header(path);
}

std::vector<StoredTensor> list_safetensors(const std::string& folder) {
  std::error_code ignored;
  const auto index_of = [](fs::path weights) { return weights += ".index.json"; };
  fs::path single = fs::path(folder) / kDiffusersWeights;
  if (!fs::exists(single, ignored) && !fs::exists(index_of(single), ignored))
    single.replace_filename("model.safetensors");
  const fs::path index = index_of(single);
  const bool is_single = fs::exists(single, ignored);
  if (!is_single && !fs::exists(index, ignored)) explain_absence(folder);
  std::vector<StoredTensor> tensors = is_single ? read_header(single) : read_shards(index);
  add_draft_head(folder, tensors);
  rename_old_norms(tensors);
  return tensors;
}

}  // namespace keel
