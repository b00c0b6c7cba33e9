#pragma once

#include <string>

namespace keel {

enum class HubFiles { all, no_weights, adapter };

// Turns what the user typed into a local path. A folder or file is returned as it is. A hub id
// is looked up in the standard Hugging Face cache, and downloaded into it if it is not there.
// `owner/name:Q4_0` picks one of a repository's GGUF models, and gives its first file. A Piper
// voice is picked by its name in the same way.
// `no_weights` leaves out safetensors; a GGUF file is needed whole, as it holds the configuration.
std::string resolve_model(const std::string& model, HubFiles files = HubFiles::all);

}  // namespace keel
