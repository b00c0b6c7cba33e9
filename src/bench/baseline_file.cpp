#include "bench/baseline_file.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/units.h"
#include "bench/protocol.h"

namespace keel::bench {
namespace {

constexpr char kBaselineFormat[] = "keel-baseline";
// Keeps a checkpoint that was named by mistake from being read whole.
constexpr std::size_t kLargestBaseline = 16 * kMiB;

}  // namespace

void write_baseline_file(const BaselineFile& file, std::string_view command, const Json& results) {
  const Json json{{"format", kBaselineFormat},
                  {"version", kBaselineVersion},
                  {"command", command},
                  {"model", file.model},
                  {"results", results}};
  const std::filesystem::path path = std::filesystem::absolute(file.path);
  const std::string draft = fmt::format("{}.{:08x}.part", path.string(), std::random_device()());
  std::error_code ignored;
  require(!std::filesystem::exists(path, ignored) || std::filesystem::is_regular_file(path),
          "cannot write {}: it is not a regular file", file.path);
  try {
    const OutputFile output(draft);
    output.write(0, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
    output.publish(path);
  } catch (const std::filesystem::filesystem_error& error) {
    std::filesystem::remove(draft, ignored);
    fail("cannot write {}: {}", file.path, error.code().message());
  } catch (...) {
    std::filesystem::remove(draft, ignored);
    throw;
  }
}

BaselineFile read_baseline_file(const std::string& path, std::string_view command,
                                FunctionRef<void(const Json& results)> read) {
  const bool fits = File(path).size() <= kLargestBaseline;
  const Json json = fits ? Json::parse(read_file(path), nullptr, false) : Json();
  require(!json.is_discarded(), "{} is not a baseline: it is not JSON, or is cut short", path);
  require(member(json, "format") == kBaselineFormat,
          "{} is not a baseline: keel {} --save-baseline writes one", path, command);
  const Json& version = member(json, "version");
  require(version.is_number_unsigned() && version > 0, "{} is damaged: it has no version", path);
  require(version <= kBaselineVersion,
          "{} has format version {}, but this Keel reads only up to {}: use a newer one", path,
          version.dump(), kBaselineVersion);
  const Json& writer = member(json, "command");
  if (writer.is_string() && writer.get<std::string>() != command) {
    fail("{} is a baseline of keel {}, not of keel {}", path, writer.get<std::string>(), command);
  }
  try {
    read(json.at("results"));
    return {path, json.at("model").get<std::string>()};
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{} is damaged: {}", path, message.substr(message.find(' ') + 1));
  } catch (const Error& error) {
    fail("{} is damaged: {}", path, error.what());
  }
}

void expect_model(const BaselineFile& file, const std::string& model) {
  require(file.model == model, "{} is a baseline of the model '{}', not of '{}'", file.path,
          file.model, model);
}

}  // namespace keel::bench
