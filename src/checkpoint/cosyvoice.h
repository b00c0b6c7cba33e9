#pragma once

#include <array>

#include "base/json.h"
#include "checkpoint/stored_tensors.h"

// The folder in which CosyVoice3 is published.
namespace keel::cosyvoice {

// It builds Python objects, so it only marks the folder. Sizes are taken from the tensors.
inline constexpr const char* kMarker = "cosyvoice3.yaml";
// Has the token model's config.json and its tokenizer.
inline constexpr std::string_view kTextFolder = "CosyVoice-BlankEN/";

inline constexpr std::array kTextFiles = {"config.json", "merges.txt", "tokenizer_config.json",
                                          "vocab.json"};
inline constexpr std::array kWeightFiles = {"llm.pt", "flow.pt", "hift.pt", "campplus.onnx",
                                            "speech_tokenizer_v3.onnx"};

// Each name starts with its file's stem and a dot.
std::vector<StoredTensor> list_tensors(const std::string& folder);

// Gives a tokenizer_config.json the tokens that the model's code adds to it.
void add_tokens(Json& tokenizer_config, const std::string& origin);

}  // namespace keel::cosyvoice
