#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/json.h"

// What the baselines of `keel bench` and `keel verify` share. Users keep these files, so a change
// that an older release would misread needs a new version, and every older one must stay readable.
namespace keel::bench {

inline constexpr int kBaselineVersion = 1;

struct BaselineFile {
  std::string path;
  std::string model;
};

// Replaces the file in one step, so that a crash leaves the old one whole.
void write_baseline_file(const BaselineFile& file, std::string_view command, const Json& results);

// Gives the results to `read`. Whatever that throws is reported as damage to the file.
BaselineFile read_baseline_file(const std::string& path, std::string_view command,
                                FunctionRef<void(const Json& results)> read);

void expect_model(const BaselineFile& file, const std::string& model);

}  // namespace keel::bench
