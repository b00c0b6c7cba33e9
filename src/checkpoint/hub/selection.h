#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "checkpoint/adapter.h"
#include "checkpoint/cosyvoice.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/listing.h"

// Which of a repository's files are needed.
namespace keel::hub {

inline constexpr const char* kConfig = "config.json";
inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kWeightIndex = "model.safetensors.index.json";

inline constexpr const char* kModules = "modules.json";
inline constexpr const char* kPoolingConfig = "1_Pooling/config.json";
inline constexpr const char* kSentenceConfig = "sentence_bert_config.json";
inline constexpr const char* kLibraryConfig = "config_sentence_transformers.json";

// In the order of download. With config.json last, a snapshot that has it has the others.
inline constexpr std::array kSmallFiles = {"generation_config.json",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "additional_chat_templates/tool_use.jinja",
                                           "encoding/encoding_dsv4.py",
                                           "preprocessor_config.json",
                                           "vocab.json",
                                           "processor_config.json",
                                           "special_tokens_map.json",
                                           "tokenizer_config.json",
                                           "tokenizer.json",
                                           kModules,
                                           kPoolingConfig,
                                           kSentenceConfig,
                                           kLibraryConfig,
                                           kConfig};

inline constexpr std::array kAdapterFiles = {kAdapterWeights, kAdapterConfig};

inline bool has_safetensors(const Names& names) {
  return names.contains(kWeights) || names.contains(kWeightIndex);
}

// Those that few models have or need: a codec's, and the merges where there is no tokenizer.json.
Names rare_files(const Names& names, HubFiles files);

// Of a diffusers pipeline: the folders that have weights, and the small files of all its parts.
inline constexpr std::array kWeightedParts = {"text_encoder/", "transformer/", "vae/"};
Names pipeline_settings(const Names& names);
// A part's one file of weights, or else its index, if either is among the names.
std::optional<std::string> weights_of_part(const Names& names, const std::string& part);

// Of CosyVoice3, beside its marker.
Names cosyvoice_files(HubFiles files);

// The first file of each GGUF model whose name ends with the tag, such as Q4_0, or of all of them.
Names gguf_models(const Names& names, std::string_view tag = {});

// The ONNX file that is called `tag`, in any folder. Its settings are to lie beside it.
std::optional<std::string> piper_voice(const Names& names, const std::string& tag);

}  // namespace keel::hub
