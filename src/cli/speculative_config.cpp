#include "cli/speculative_config.h"

#include <algorithm>

#include "base/error.h"
#include "cli/json_flag.h"

namespace keel::cli {
namespace {

constexpr int kLongestMatch = 64;

int size_up_to(const Config& config, const char* key, int usual, int most) {
  const int size = config.size(key, usual);
  if (size > most) config.reject(key, fmt::format("but the limit is {}", most));
  return size;
}

}  // namespace

SpeculationOptions read_speculative_config(std::string_view text) {
  const JsonFlag flag(text);
  flag.allow_only(
      {"method", "num_speculative_tokens", "prompt_lookup_min", "prompt_lookup_max", "back_off"});
  const Config config = flag.config();
  // vLLM also names the method after the family, as in qwen3_next_mtp.
  const std::string method = config.text("method");
  const bool mtp = method == "mtp" || method.ends_with("_mtp");
  if (!mtp && method != "ngram") config.reject("method", "but it must be mtp or ngram");
  for (const char* key : {"prompt_lookup_min", "prompt_lookup_max"}) {
    if (mtp && config.has(key)) config.reject(key, "but that key is for ngram");
  }

  SpeculationOptions options;
  options.method = mtp ? SpeculationOptions::Method::mtp : SpeculationOptions::Method::ngram;
  options.drafts = size_up_to(config, "num_speculative_tokens", mtp ? 2 : 4, kMaxDrafts);
  const int least = config.size("prompt_lookup_min", 1);
  options.longest_match = size_up_to(config, "prompt_lookup_max",
                                     std::max(options.longest_match, least), kLongestMatch);
  options.shortest_match =
      size_up_to(config, "prompt_lookup_min",
                 std::min(options.shortest_match, options.longest_match), options.longest_match);
  options.backs_off = config.flag("back_off", true);
  return options;
}

}  // namespace keel::cli
