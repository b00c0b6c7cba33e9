#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/codec_folder.h"
#include "checkpoint/config.h"
#include "checkpoint/cosyvoice.h"
#include "checkpoint/gguf/header.h"
#include "checkpoint/gguf/translate.h"
#include "checkpoint/onnx/piper.h"
#include "checkpoint/quantized/tensors.h"
#include "checkpoint/random_tensors.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/usual_names.h"

namespace keel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kQuantization = "quantization_config";

WeightFormat declared_format(const Config& whole) {
  const Config config = whole.has("dtype") || whole.has("torch_dtype") ? whole : whole.text_model();
  const char* key = config.has("dtype") ? "dtype" : "torch_dtype";
  const std::string name = config.text(key, name_of(DType::f32));
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (name == name_of(dtype)) return format_of(dtype);
  }
  config.reject(key, "but only float32, float16 and bfloat16 are supported");
}

// What all kinds of checkpoint hold once they are open.
class Opened : public Checkpoint {
 public:
  explicit Opened(std::string path) : path_(std::move(path)) {}

  const std::string& path() const final { return path_; }
  const Json& config() const final { return *config_; }
  const Json& generation_config() const final { return *generation_config_; }
  const TensorStore& tensors() const final { return *tensors_; }

 protected:
  std::string path_;
  std::shared_ptr<const Json> config_;
  std::shared_ptr<const Json> generation_config_;
  std::unique_ptr<TensorStore> tensors_;
};

// A folder with no configuration and no weights.
class Files : public Opened {
 public:
  explicit Files(const std::string& path) : Opened(path) {
    generation_config_ = config_ = parse_json_object("{}", path);
    tensors_ = std::make_unique<StoredTensors>(path, std::vector<StoredTensor>());
  }

  std::optional<std::string> read_text(std::string_view name) const override {
    std::error_code ignored;
    // A link that leads nowhere is a broken file, not an absent one.
    if (!fs::exists(fs::symlink_status(file(name), ignored))) return std::nullopt;
    return read_file(file(name));
  }

  const Json* gguf_metadata() const final { return nullptr; }
  Config settings() const override { return {*config_, file("config.json")}; }

 protected:
  std::string file(std::string_view name) const { return fs::path(path_) / name; }
};

class Folder final : public Files {
 public:
  Folder(const std::string& path, LoadFormat format) : Files(path) {
    const std::optional<std::string> text = read_text("config.json");
    require(text.has_value(), "{} has no config.json (for GGUF, name the file itself)", path);
    config_ = parse_json_object(*text, file("config.json"));
    generation_config_ = parse_json_object(read_text("generation_config.json").value_or("{}"),
                                           file("generation_config.json"));
    const std::optional<CodecFolder> codec = find_codec(*this, format);
    if (codec) {
      auto joined = std::make_shared<Json>(*config_);
      (*joined)[codec->name + "_config"] = *codec->config;
      config_ = std::move(joined);
    }
    const Config owner = settings().has(kQuantization) ? settings() : settings().text_model();
    if (format == LoadFormat::dummy) {
      quantized::Scheme scheme;
      if (owner.has(kQuantization)) scheme = quantized::read_scheme(owner.section(kQuantization));
      scheme.has_mxfp4_experts = settings().text("expert_dtype", "") == "fp4";
      tensors_ = make_random_tensors(declared_format(settings()), scheme);
      return;
    }
    std::vector<StoredTensor> stored = with_usual_names(settings(), list_safetensors(path));
    if (codec) std::ranges::move(codec->list_tensors(), std::back_inserter(stored));
    tensors_ = owner.has(kQuantization)
                   ? quantized::open_tensors(owner.section(kQuantization), path, std::move(stored))
                   : std::make_unique<StoredTensors>(path, std::move(stored));
  }
};

class CosyVoiceFolder final : public Files {
 public:
  CosyVoiceFolder(const std::string& path, LoadFormat format) : Files(path) {
    const std::string origin = text_file("config.json");
    auto config = std::make_shared<Json>(*parse_json_object(read_file(origin), origin));
    config->erase("architectures");
    (*config)["model_type"] = "cosyvoice3";
    config_ = std::move(config);
    generation_config_ = parse_json_object(
        Files::read_text("generation_config.json").value_or("{}"), file("generation_config.json"));
    tensors_ = format == LoadFormat::dummy
                   ? make_random_tensors(WeightFormat::f32)
                   : std::make_unique<StoredTensors>(path, cosyvoice::list_tensors(path));
  }

  std::optional<std::string> read_text(std::string_view name) const override {
    std::optional<std::string> text = Files::read_text(std::string(cosyvoice::kTextFolder) += name);
    if (!text || name != "tokenizer_config.json") return text;
    Json config = *parse_json_object(*text, text_file(name));
    cosyvoice::add_tokens(config, text_file(name));
    return config.dump();
  }
  Config settings() const override { return {*config_, text_file("config.json")}; }

 private:
  std::string text_file(std::string_view name) const {
    return file(cosyvoice::kTextFolder) += name;
  }
};

class PipelineFolder final : public Files {
 public:
  PipelineFolder(const std::string& path, LoadFormat format) : Files(path), format_(format) {
    config_ = parse_json_object(read_file(file(kPipelineIndex)), file(kPipelineIndex));
  }

  Config settings() const override { return {*config_, file(kPipelineIndex)}; }
  bool is_pipeline() const override { return true; }

  std::unique_ptr<Checkpoint> part(const std::string& folder) const override {
    return std::make_unique<Folder>(file(folder), format_);
  }

 private:
  LoadFormat format_;
};

class GgufFile final : public Opened {
 public:
  GgufFile(const std::string& path, LoadFormat format) : Opened(path) {
    gguf::Header header = gguf::read_header(path);
    metadata_ = header.metadata;
    const Config metadata(*metadata_, path);
    auto stored = std::make_unique<gguf::Tensors>(metadata, std::move(header.tensors));
    config_ = gguf::make_config(metadata, *stored);
    generation_config_ = gguf::make_generation_config(metadata);
    tensors_ = std::move(stored);
    if (format == LoadFormat::dummy) tensors_ = make_random_tensors(tensors_->main_format());
  }

  std::optional<std::string> read_text(std::string_view) const override { return std::nullopt; }
  const Json* gguf_metadata() const override { return metadata_.get(); }
  Config settings() const override { return {*config_, path_}; }

 private:
  std::shared_ptr<const Json> metadata_;
};

class PiperFile final : public Opened {
 public:
  PiperFile(const std::string& path, LoadFormat format) : Opened(path) {
    onnx::PiperVoice voice = onnx::open_piper_voice(path);
    config_ = std::move(voice.config);
    generation_config_ = parse_json_object("{}", path);
    tensors_ = std::move(voice.tensors);
    if (format == LoadFormat::dummy) tensors_ = make_random_tensors(tensors_->main_format());
  }

  std::optional<std::string> read_text(std::string_view) const override { return std::nullopt; }
  const Json* gguf_metadata() const override { return nullptr; }
  Config settings() const override { return {*config_, path_}; }
};

}  // namespace

std::unique_ptr<Checkpoint> Checkpoint::files(const std::string& folder) const {
  return std::make_unique<Files>(fs::path(path()) / folder);
}

std::unique_ptr<Checkpoint> Checkpoint::part(const std::string&) const {
  fail("{} is not a pipeline", path());
}

std::unique_ptr<Checkpoint> open_checkpoint(const std::string& path, LoadFormat format) {
  std::error_code ignored;
  if (fs::exists(fs::path(path) / kPipelineIndex, ignored))
    return std::make_unique<PipelineFolder>(path, format);
  if (fs::exists(fs::path(path) / cosyvoice::kMarker, ignored))
    return std::make_unique<CosyVoiceFolder>(path, format);
  if (fs::is_directory(path, ignored)) return std::make_unique<Folder>(path, format);
  if (path.ends_with(".onnx")) return std::make_unique<PiperFile>(path, format);
  return std::make_unique<GgufFile>(path, format);
}

}  // namespace keel
