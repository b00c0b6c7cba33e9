#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/load_options.h"
#include "server/api.h"
#include "server/http.h"

namespace keel::cli {

struct ServeOptions {
  http::Options http;
  ApiOptions api;
  bool logs_requests = true;
  bool logs_json = false;
  std::vector<std::string> more_models;  // after LoadOptions::model
  bool lazy = false;
  std::optional<std::chrono::milliseconds> unload_after;
  std::vector<std::string> pinned;  // which those two do not apply to
};

void declare_serve(const Flags& flags, LoadOptions& load, ServeOptions& options);

}  // namespace keel::cli
