#include "checkpoint/hub/selection.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/safetensors.h"

namespace keel::hub {
namespace {

// As whole words, so that F16 does not pick BF16.
bool ends_with_tag(const std::string& stem, const std::string& tag) {
  return stem == tag ||
         (stem.ends_with(tag) && std::isalnum(stem[stem.size() - tag.size() - 1] & 0xFF) == 0);
}

}  // namespace

std::optional<std::string> piper_voice(const Names& names, const std::string& tag) {
  for (const std::string& name : names) {
    if (!tag.empty() && ("/" + name).ends_with("/" + tag + ".onnx") && is_safe_name(name))
      return name;
  }
  return std::nullopt;
}

Names rare_files(const Names& names, HubFiles files) {
  Names rare{"speech_tokenizer/config.json"};
  if (files == HubFiles::all) rare.insert("speech_tokenizer/model.safetensors");
  if (!names.contains("tokenizer.json")) rare.insert("merges.txt");
  std::erase_if(rare, [&](const std::string& name) { return !names.contains(name); });
  return rare;
}

Names pipeline_settings(const Names& names) {
  Names settings;
  for (const std::string& name : names) {
    const std::string folder = name.substr(0, name.find('/') + 1);
    const bool is_part = std::ranges::count(kWeightedParts, folder) > 0 || folder == "scheduler/" ||
                         folder == "tokenizer/" || folder == "processor/";
    const bool is_small = name.ends_with(".json") || name.ends_with(".txt");
    if (is_part && is_small && name.find(".index.") == name.npos && is_safe_name(name))
      settings.insert(name);
  }
  return settings;
}

std::optional<std::string> weights_of_part(const Names& names, const std::string& part) {
  for (const char* weights : {kDiffusersWeights, kWeights}) {
    for (const char* ending : {"", ".index.json"}) {
      if (names.contains(part + weights + ending)) return part + weights + ending;
    }
  }
  return std::nullopt;
}

Names cosyvoice_files(HubFiles files) {
  Names names;
  for (const char* name : cosyvoice::kTextFiles)
    names.insert(std::string(cosyvoice::kTextFolder) += name);
  if (files == HubFiles::all)
    names.insert(cosyvoice::kWeightFiles.begin(), cosyvoice::kWeightFiles.end());
  return names;
}

Names gguf_models(const Names& names, std::string_view tag) {
  Names models;
  for (const std::string& name : names) {
    if (!name.ends_with(".gguf") || !is_safe_name(name)) continue;
    const std::string stem = ascii_lower(gguf::stem_of(name));
    if (stem.find("mmproj") != std::string::npos) continue;  // a vision tower, and no model
    if (tag.empty() || ends_with_tag(stem, ascii_lower(tag))) {
      models.insert(gguf::parts_of(name).front());
    }
  }
  return models;
}

}  // namespace keel::hub
