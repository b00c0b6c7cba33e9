#include "cli/vllm_flags.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "server/json/writer.h"
#include "text/reply/json_text.h"

namespace keel::cli {
namespace {

enum class Takes { nothing, value };

struct Needless {
  std::string_view name;
  Takes takes;
  std::string_view why;
};

constexpr std::string_view kOwnLog = "the log has one line for each request, without its text";
constexpr std::string_view kOwnAdapters = "all of --lora-modules are loaded, and mix in any batch";
constexpr std::string_view kAlways = "it is always on";

constexpr Needless kNeedless[] = {
    {"--trust-remote-code", Takes::nothing, "no code from a checkpoint is ever run"},
    {"--enable-prefix-caching", Takes::nothing, "it is on by default"},
    {"--enable-chunked-prefill", Takes::nothing, kAlways},
    {"--enable-prompt-tokens-details", Takes::nothing, kAlways},
    {"--enable-auto-tool-choice", Takes::nothing, kAlways},
    {"--enable-log-requests", Takes::nothing, kOwnLog},
    {"--disable-log-stats", Takes::nothing, kOwnLog},
    {"--disable-uvicorn-access-log", Takes::nothing, kOwnLog},
    {"--uvicorn-log-level", Takes::value, kOwnLog},
    {"--enable-request-id-headers", Takes::nothing, kAlways},
    {"--async-scheduling", Takes::nothing, "there is one scheduler"},
    {"--block-size", Takes::value, "the cache's pages have one size"},
    {"--swap-space", Takes::value, "a preempted request is computed again, not swapped"},
    {"--compilation-config", Takes::value, "nothing is compiled at run time"},
    {"--disable-custom-all-reduce", Takes::nothing,
     "the ways between cards are checked and timed at start"},
    {"--distributed-executor-backend", Takes::value, "Keel starts its ranks, or mpirun does"},
    {"--mm-encoder-tp-mode", Takes::value, "the first rank encodes pictures"},
    {"--mm-processor-cache-type", Takes::value, "one process reads pictures"},
    {"--enable-lora", Takes::nothing, kOwnAdapters},
    {"--max-loras", Takes::value, kOwnAdapters},
    {"--max-cpu-loras", Takes::value, kOwnAdapters},
    {"--max-lora-rank", Takes::value, kOwnAdapters},
    {"--skip-mm-profiling", Takes::nothing, "the vision tower's memory is planned, not measured"},
};

// These values of --quantization ask for nothing but to read a checkpoint as it is.
constexpr std::string_view kStoredMethods[] = {"awq",         "awq_marlin",         "gptq",
                                               "gptq_marlin", "compressed-tensors", "moe_wna16"};

struct Unsupported {
  std::string_view name;
  std::string_view harmless = {};  // the value that asks for nothing, if there is one
};

constexpr Unsupported kUnsupported[] = {
    {"--data-parallel-size", "1"},
    {"-dp", "1"},
    {"--cpu-offload-gb", "0"},
    {"--revision", "main"},
    {"--tokenizer-mode", "auto"},
    {"--generation-config", "auto"},
    {"--allowed-local-media-path"},
    {"--media-io-kwargs"},
    {"--tokenizer"},
    {"--hf-overrides"},
    {"--override-generation-config"},
    {"--download-dir"},
    {"--allow-credentials"},
    {"--allowed-methods", R"(["*"])"},
    {"--allowed-headers", R"(["*"])"},
    {"--ssl-keyfile"},
    {"--ssl-certfile"},
};

// vLLM takes a JSON flag's members one by one too, as in --limit-mm-per-prompt.video 0.
void add_member(JsonWriter& object, const std::string& key, const std::string& value) {
  if (object.text().empty()) object.begin_object();
  reply::is_json(value) ? object.key(key).raw(value) : object.field(key, value);
}

// The notes come before the flags are parsed, and must be in the log's format too.
void log_notes(const std::vector<std::string>& notes, const std::vector<std::string>& arguments) {
  const std::vector<std::string> apart = {"--log-format", "json"};
  if (std::ranges::count(arguments, "--log-format=json") > 0 ||
      !std::ranges::search(arguments, apart).empty()) {
    log::use_json();
  }
  for (const std::string& note : notes) log::info("{}", note);
}

}  // namespace

std::vector<std::string> without_vllm_flags(const std::vector<std::string>& arguments) {
  std::vector<std::string> kept;
  std::vector<std::string> notes;
  std::map<std::string, JsonWriter> objects;
  const auto end_of_flags = std::ranges::find(arguments, "--");
  for (auto at = arguments.begin(); at != end_of_flags; ++at) {
    const std::size_t equals = std::min(at->find('='), at->size());
    std::string name = at->substr(0, equals);
    if (name.starts_with("--")) std::ranges::replace(name, '_', '-');
    if (name == "-tp") name = "--tensor-parallel-size";
    if (name == "-pp") name = "--pipeline-parallel-size";
    const auto take_value = [&] {
      if (equals < at->size()) return at->substr(equals + 1);
      require(++at != end_of_flags, "{} needs a value", name);
      return *at;
    };

    const Needless* needless = std::ranges::find(kNeedless, name, &Needless::name);
    const Unsupported* unsupported = std::ranges::find(kUnsupported, name, &Unsupported::name);
    if (needless != std::end(kNeedless)) {
      if (needless->takes == Takes::value) take_value();
      notes.push_back(fmt::format("{} changes nothing: {}", name, needless->why));
    } else if (unsupported != std::end(kUnsupported)) {
      require(!unsupported->harmless.empty(), "{} is not supported", name);
      const std::string value = take_value();
      require(value == unsupported->harmless, "{} {} is not supported: only {} is", name, value,
              unsupported->harmless);
    } else if (const std::size_t dot = name.find('.'); name.starts_with("--") && dot != name.npos) {
      const std::string key = at->substr(dot + 1, equals - dot - 1);
      add_member(objects[name.substr(0, dot)], key, take_value());
    } else if (name == "--quantization" || name == "-q") {
      const std::string value = take_value();
      if (std::ranges::count(kStoredMethods, value) == 0) {
        kept.insert(kept.end(), {name, value});
      } else {
        notes.push_back(fmt::format("{} {} changes nothing: a checkpoint says how it is quantized",
                                    name, value));
      }
    } else {
      kept.push_back(name + at->substr(equals));
    }
  }
  for (auto& [name, object] : objects) kept.insert(kept.end(), {name, object.end_object().text()});
  log_notes(notes, kept);
  kept.insert(kept.end(), end_of_flags, arguments.end());
  return kept;
}

}  // namespace keel::cli
