#pragma once

#include "cli/serve_options.h"
#include "server/models/catalog.h"

namespace keel::cli {

struct OpenModels {
  Catalog catalog;
  bool first_chats = false;  // the first model is loaded, and has a chat template
};

// Finds every model's files, and loads those that do not wait for their first use.
OpenModels open_models(const LoadOptions& load, const ServeOptions& options);

}  // namespace keel::cli
