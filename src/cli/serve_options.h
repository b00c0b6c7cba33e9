#pragma once

#include <string>
#include <vector>

#include "cli/load_options.h"
#include "server/http.h"

namespace keel::cli {

struct ServeOptions {
  http::Options http;
  std::vector<std::string> api_keys;
  bool logs_requests = true;
};

void declare_serve(const Flags& flags, LoadOptions& load, ServeOptions& options);

}  // namespace keel::cli
