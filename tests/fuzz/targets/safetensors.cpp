#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "fuzz/targets/targets.h"
#include "fuzz/targets/weight_checks.h"
#include "support/scratch_folder.h"

namespace keel::fuzz {
namespace {

// The header's length and the bulk of the data are supplied, or few changes would leave a file
// whole.
std::string safetensors_file(std::string_view header, std::string_view data) {
  constexpr std::size_t kDataBytes = 8192;
  if (header.empty()) return std::string(data);
  const std::uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.append(header).append(data);
  file.resize(std::max(file.size(), sizeof length + length + kDataBytes), '\x31');
  return file;
}

}  // namespace

// The sections are config.json, the index if there is one, the header and the data.
void safetensors(std::string_view input) {
  static const test::ScratchFolder single;
  static const test::ScratchFolder sharded;
  const std::string_view config = cut_section(input);
  const std::string_view index = cut_section(input);
  const std::string_view header = cut_section(input);
  const test::ScratchFolder& folder = index.empty() ? single : sharded;
  folder.write("config.json", config);
  if (!index.empty()) folder.write("model.safetensors.index.json", index);
  folder.write(index.empty() ? "model.safetensors" : "shard", safetensors_file(header, input));

  const auto checkpoint = open_checkpoint(folder.path(), LoadFormat::stored);
  const TensorStore& store = checkpoint->tensors();
  const Config settings = checkpoint->settings();
  const int rows = settings.size("rows");
  check_weight(store, {"layer.weight", rows, settings.size("columns"), TensorRole::projection,
                       settings.flag("transposed", false)});
  check_weight(store, {"LayerNorm.weight", rows, 1, TensorRole::gain});
  store.main_format();
  store.unused({"layer.weight"});
}

}  // namespace keel::fuzz
