#pragma once

#include <string>

#include "base/function_ref.h"
#include "cli/local_model.h"

namespace keel::cli {

// Serves `model` on a free port while `use` runs, so that its requests take the same way as any
// client's.
void with_loopback_server(LocalModel& model, FunctionRef<void(const std::string& url)> use);

}  // namespace keel::cli
