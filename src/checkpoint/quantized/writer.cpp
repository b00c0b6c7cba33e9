#include "checkpoint/quantized/writer.h"

#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/rounding.h"
#include "base/units.h"
#include "checkpoint/config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/sources.h"
#include "checkpoint/usual_names.h"
#include "tensor/block.h"

namespace keel::quantized {
namespace {

namespace fs = std::filesystem;

struct NamedMatrix {
  std::string layer;
  WeightSource source;
};

// A stack of experts becomes a layer for each, as quantized checkpoints have them.
std::vector<NamedMatrix> layers_in(const TensorStore& tensors, const TensorSpec& spec,
                                   WeightFormat format) {
  const bool fits = spec.role == TensorRole::projection && !spec.stays_float && !spec.transposed &&
                    spec.columns % block_columns(format) == 0;
  const std::string stem = spec.name.substr(0, spec.name.rfind('.'));
  if (fits && spec.shape.empty()) return {{stem, tensors.open(spec, format)}};
  if (!fits || !stem.ends_with(".experts")) return {};
  const std::vector<const char*> parts = spec.name.ends_with("gate_up_proj")
                                             ? std::vector{"gate_proj", "up_proj"}
                                             : std::vector{"down_proj"};
  const int rows = spec.shape.at(1) / static_cast<int>(parts.size());
  const WeightSource stack = tensors.open(spec, format);
  std::vector<NamedMatrix> layers;
  for (int expert = 0, first = 0; first < spec.rows; ++expert) {
    for (const char* part : parts) {
      layers.push_back(
          {fmt::format("{}.{}.{}", stem, expert, part), slice_rows(stack, first, rows)});
      first += rows;
    }
  }
  return layers;
}

// Integers become unsigned, and fill words from the low end. An fp8 row has one scale.
template <WeightFormat kFormat>
void split_row(const std::byte* row, int columns, std::string& codes, std::string& scales) {
  using B = Block<kFormat>;
  for (int first = 0; first < columns; first += B::kColumns, row += B::kBytes) {
    const B block = B::load(row);
    if (first == 0 || kFormat != WeightFormat::fp8) {
      scales.append(reinterpret_cast<const char*>(&block.scale), sizeof block.scale);
    }
    std::array<char, B::kColumns * B::kCoding.bits / 8> bytes;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      if constexpr (kFormat == WeightFormat::int4) {
        bytes[i] = static_cast<char>(block.codes[2 * i] | block.codes[2 * i + 1] << 4);
      } else {
        bytes[i] = static_cast<char>(block.codes[i] ^ (kFormat == WeightFormat::int8 ? 0x80 : 0));
      }
    }
    codes.append(bytes.data(), bytes.size());
  }
}

// Lists all of a safetensors file's tensors, and then fills them in.
class TensorWriter {
 public:
  void copy(const StoredTensor& tensor) {
    constexpr std::uint64_t kPieceBytes = 8 * kMiB;
    const std::uint64_t at = add(tensor.name, tensor.type, tensor.shape, tensor.bytes);
    for (std::uint64_t done = 0; done < tensor.bytes; done += kPieceBytes) {
      jobs_.emplace_back([=, this, &tensor] {
        std::string bytes(std::min(kPieceBytes, tensor.bytes - done), '\0');
        tensor.file->read(tensor.offset + done, std::as_writable_bytes(std::span(bytes)));
        write(at + done, bytes);
      });
    }
  }

  void quantize(const NamedMatrix& matrix) {
    constexpr int kPieceRows = 256;
    const WeightSource& source = matrix.source;
    const std::uint64_t rows = source.rows;
    const std::uint64_t columns = source.columns;
    const std::uint64_t code_bytes = columns * coding_of(source.format).bits / 8;
    const bool is_fp8 = source.format == WeightFormat::fp8;
    const std::uint64_t groups = is_fp8 ? 1 : columns / kQuantGroup;
    const std::uint64_t scale_bytes = groups * coding_of(source.format).scale_bytes();
    const std::uint64_t codes_at =
        is_fp8 ? add(matrix.layer + ".weight", "F8_E4M3", {rows, columns}, rows * code_bytes)
               : add(matrix.layer + ".weight_packed", "I32", {rows, code_bytes / 4},
                     rows * code_bytes);
    const std::uint64_t scales_at = add(matrix.layer + ".weight_scale", is_fp8 ? "F32" : "F16",
                                        {rows, groups}, rows * scale_bytes);
    if (!is_fp8) {
      const std::array shape{rows, columns};
      const std::uint64_t at = add(matrix.layer + ".weight_shape", "I64", {2}, sizeof shape);
      jobs_.emplace_back(
          [=, this] { write(at, {reinterpret_cast<const char*>(&shape), sizeof shape}); });
    }
    const auto split = is_fp8                                ? split_row<WeightFormat::fp8>
                       : source.format == WeightFormat::int4 ? split_row<WeightFormat::int4>
                                                             : split_row<WeightFormat::int8>;
    for (int first = 0; first < source.rows; first += kPieceRows) {
      jobs_.emplace_back([=, this] {
        std::vector<std::byte> blocks(std::min(kPieceRows, source.rows - first) *
                                      source.row_bytes());
        source.read(first, static_cast<int>(blocks.size() / source.row_bytes()), blocks.data());
        std::string codes;
        std::string scales;
        for (std::size_t at = 0; at < blocks.size(); at += source.row_bytes()) {
          split(&blocks[at], source.columns, codes, scales);
        }
        write(codes_at + first * code_bytes, codes);
        write(scales_at + first * scale_bytes, scales);
      });
    }
  }

  // Returns the file's size.
  std::uint64_t finish(const fs::path& path, ThreadPool& pool) {
    header_["__metadata__"] = {{"format", "pt"}};
    std::string text = header_.dump();
    text.resize(round_up(text.size(), 8), ' ');
    const std::uint64_t length = text.size();
    file_.emplace(path);
    file_->write(0, std::string(reinterpret_cast<const char*>(&length), sizeof length) + text);
    data_start_ = sizeof length + length;
    pool.for_each(static_cast<int>(jobs_.size()), [&](int job, int) { jobs_[job](); });
    file_->publish(path);
    return data_start_ + end_;
  }

 private:
  std::uint64_t add(const std::string& name, const std::string& type,
                    const std::vector<std::uint64_t>& shape, std::uint64_t bytes) {
    require(!header_.contains(name), "the checkpoint already has a tensor {}", name);
    header_[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {end_, end_ + bytes}}};
    return std::exchange(end_, end_ + bytes);
  }

  void write(std::uint64_t at, std::string_view bytes) const {
    file_->write(data_start_ + at, bytes);
  }

  nlohmann::json header_ = nlohmann::json::object();  // Json's inserts are linear
  std::uint64_t end_ = 0;
  std::vector<std::function<void()>> jobs_;
  std::optional<OutputFile> file_;
  std::uint64_t data_start_ = 0;
};

Json describe(WeightFormat format, const std::set<std::string>& plain_layers) {
  const bool is_fp8 = format == WeightFormat::fp8;
  Json weights{{"num_bits", coding_of(format).bits},
               {"type", is_fp8 ? "float" : "int"},
               {"symmetric", true},
               {"strategy", is_fp8 ? "channel" : "group"},
               {"dynamic", false}};
  if (!is_fp8) weights["group_size"] = kQuantGroup;
  Json config{{"quant_method", "compressed-tensors"},
              {"format", is_fp8 ? "float-quantized" : "pack-quantized"},
              {"quantization_status", "compressed"},
              {"ignore", plain_layers}};
  config["config_groups"]["group_0"] = {{"targets", Json::array({"Linear"})}, {"weights", weights}};
  return config;
}

void write_text(const fs::path& path, std::string_view text) {
  const OutputFile file(path);
  file.write(0, text);
  file.publish(path);
}

// The tokenizer, the template, the licence and the like, but no weights in any format.
void copy_other_files(const fs::path& from, const fs::path& to) {
  static const std::set<fs::path> kWeights{".safetensors", ".bin", ".pt",      ".pth", ".gguf",
                                           ".onnx",        ".h5",  ".msgpack", ".ot",  ".tflite"};
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    const fs::path name = entry.path().filename();
    if (!entry.is_regular_file() || kWeights.contains(name.extension()) || name == "config.json" ||
        name.native().ends_with(".index.json")) {
      continue;
    }
    write_text(to / name, read_file(entry.path()));
  }
}

void fill(const Checkpoint& source, std::span<const TensorSpec> matrices, WeightFormat format,
          const fs::path& folder, ThreadPool& pool) {
  TensorWriter writer;
  std::set<std::string> quantized;
  for (const TensorSpec& spec : matrices) {
    if (quantized.contains(spec.name)) continue;
    for (const NamedMatrix& matrix : layers_in(source.tensors(), spec, format)) {
      writer.quantize(matrix);
      quantized.insert(spec.name);
    }
  }
  require(!quantized.empty(), "{} has no linear layer that compressed-tensors can hold in {}",
          source.path(), name_of(format));
  std::set<std::string> plain_layers{"lm_head",
                                     "proj_out"};  // heads that a checkpoint may leave out as tied
  const std::vector<StoredTensor> tensors =
      with_usual_names(source.settings(), list_safetensors(source.path()));
  for (const StoredTensor& tensor : tensors) {
    if (quantized.contains(tensor.name)) continue;
    writer.copy(tensor);
    if (tensor.shape.size() == 2 && tensor.name.ends_with(".weight")) {
      plain_layers.insert(tensor.name.substr(0, tensor.name.rfind('.')));
    }
  }
  const std::uint64_t bytes = writer.finish(folder / "model.safetensors", pool);
  Json config = source.config();
  config["quantization_config"] = describe(format, plain_layers);
  write_text(folder / "config.json", config.dump(2) + "\n");
  copy_other_files(source.path(), folder);
  log::info("quantized {} of {} tensors to {}, which makes {}", quantized.size(), tensors.size(),
            name_of(format), format_bytes(bytes));
}

}  // namespace

void write_checkpoint(const Checkpoint& source, std::span<const TensorSpec> matrices,
                      WeightFormat format, const std::string& folder, ThreadPool& pool) {
  const Config config = source.settings();
  require(source.gguf_metadata() == nullptr && !config.has("quantization_config") &&
              !config.text_model().has("quantization_config"),
          "{} is not a folder of float weights", source.path());
  fs::path target = fs::weakly_canonical(fs::absolute(folder));
  if (!target.has_filename()) target = target.parent_path();
  require(!fs::exists(target) || (fs::is_directory(target) && fs::is_empty(target)),
          "{} exists already, and is not an empty folder", folder);
  const fs::path partial = fmt::format("{}.partial-{}", target.native(), ::getpid());
  fs::create_directories(target.parent_path());
  require(fs::create_directory(partial), "{} exists already", partial.native());
  try {
    fill(source, matrices, format, partial, pool);
    fs::rename(partial, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    throw;
  }
}

}  // namespace keel::quantized
