#include "checkpoint/codec_folder.h"

#include <filesystem>

#include "checkpoint/config.h"
#include "checkpoint/hub.h"
#include "checkpoint/safetensors.h"

namespace keel {
namespace {

std::string moss_codec_of(const Checkpoint& model, const char* usual, LoadFormat format) {
  constexpr const char* kKey = "audio_tokenizer_name_or_path";
  const std::filesystem::path folder = model.path();
  std::error_code absent;
  if (exists(folder / "audio_tokenizer", absent)) return folder / "audio_tokenizer";
  const std::string origin = folder / "processor_config.json";
  const std::shared_ptr<const Json> json =
      parse_json_object(model.read_text("processor_config.json").value_or("{}"), origin);
  const Config processor(*json, origin);
  std::string name = usual;
  for (const Config& config : {model.settings(), processor, processor.section("audio_tokenizer")})
    name = config.text(kKey, name);
  return resolve_model(name, format == LoadFormat::dummy ? HubFiles::no_weights : HubFiles::all);
}

}  // namespace

std::vector<StoredTensor> CodecFolder::list_tensors() const {
  std::vector<StoredTensor> tensors = list_safetensors(path);
  for (StoredTensor& tensor : tensors) tensor.name = name + "." + tensor.name;
  return tensors;
}

std::optional<CodecFolder> find_codec(const Checkpoint& model, LoadFormat format) {
  const std::string type = model.settings().text("model_type", "");
  CodecFolder codec{"audio_tokenizer"};
  if (type == "qwen3_tts") {
    codec = {"speech_tokenizer", model.path() + "/speech_tokenizer"};
  } else if (type == "moss_tts_delay") {
    codec.path = moss_codec_of(model, "OpenMOSS-Team/MOSS-Audio-Tokenizer", format);
  } else if (type == "moss_tts_local") {
    codec.path = moss_codec_of(model, "OpenMOSS-Team/MOSS-Audio-Tokenizer-v2", format);
  } else {
    return std::nullopt;
  }
  const std::string origin = codec.path + "/config.json";
  codec.config = parse_json_object(read_file(origin), origin);
  return codec;
}

}  // namespace keel
