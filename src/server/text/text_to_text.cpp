#include "server/text/text_to_text.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "server/text/options.h"

namespace keel {
namespace {

struct Setting {
  std::string_view name;
  std::string_view harmless;  // a JSON list of the values that ask for nothing
};

constexpr Setting kNotApplied[] = {{"bad_words_ids", "[[]]"},
                                   {"encoder_no_repeat_ngram_size", "[0]"},
                                   {"encoder_repetition_penalty", "[1]"},
                                   {"epsilon_cutoff", "[0]"},
                                   {"eta_cutoff", "[0]"},
                                   {"exponential_decay_length_penalty", "[]"},
                                   {"num_beam_groups", "[1]"},
                                   {"renormalize_logits", "[false]"},
                                   {"sequence_bias", "[[]]"},
                                   {"typical_p", "[1]"}};

void warn_of_others(Fields& settings) {
  for (const auto& [name, harmless] : kNotApplied) {
    const Field field = settings[name];
    if (field && !field.is_one_of(harmless)) {
      log::warning("the checkpoint's generation setting {} is not supported, so it is not applied",
                   name);
    }
  }
}

// The older setting counts the decoder's start token too.
std::optional<int> read_length(const Field& new_tokens, const Field& length, int least) {
  if (new_tokens) return new_tokens.integer(least, kAnyCount);
  if (!length) return std::nullopt;
  return std::max(least, *length.integer(2 * least, kAnyCount) - 1);
}

}  // namespace

TextToText::TextToText(Fields& settings, Fields& config, int vocabulary)
    : samples(settings["do_sample"].boolean().value_or(false)),
      beams(read_beam_defaults(settings)),
      max_tokens(read_length(settings["max_new_tokens"], settings["max_length"], 1)),
      min_tokens(read_length(settings["min_new_tokens"], settings["min_length"], 0).value_or(0)),
      no_repeat_ngram(settings["no_repeat_ngram_size"].integer(0, kAnyCount).value_or(0)) {
  const auto token = [&](const Field& field) { return field.integer(0, vocabulary - 1); };
  const auto tokens = [&](const Field& field) {
    return field ? field.tokens(vocabulary) : std::vector<Token>();
  };
  std::optional<Token> start = token(settings["decoder_start_token_id"]);
  if (!start) start = token(config["decoder_start_token_id"]);
  if (!start) start = token(settings["bos_token_id"]);
  if (!start) refuse("decoder_start_token_id", "decoder_start_token_id is missing");
  start_token = *start;

  const bool forces_bos = settings["force_bos_token_to_be_generated"].boolean().value_or(false);
  forced_first_token = token(settings[forces_bos ? "bos_token_id" : "forced_bos_token_id"]);
  forced_last_token = token(settings["forced_eos_token_id"]);
  banned_tokens = tokens(settings["suppress_tokens"]);
  banned_first_tokens = tokens(settings["begin_suppress_tokens"]);
  if (samples && beams.count > 1) {
    log::warning("beams cannot sample, so the checkpoint's num_beams is not applied");
    beams.count = 1;
  }
  warn_of_others(settings);
}

void TextToText::apply(Fields& fields, TextRequest& request) const {
  constexpr const char* kWhy =
      "as the prompt goes to this model's encoder, which does not score it";
  if (fields["echo"].boolean().value_or(false)) refuse("echo", "echo is not supported, {}", kWhy);
  if (fields["prompt_logprobs"]) {
    refuse("prompt_logprobs", "prompt_logprobs is not supported, {}", kWhy);
  }
  if (fields["max_tokens"].is_one_of("[0]")) {
    refuse("max_tokens", "max_tokens must be at least 1, {}", kWhy);
  }

  Request& each = request.each;
  if (!samples && !asks_to_sample(fields)) each.sampling.temperature = 0;
  each.no_repeat_ngram = no_repeat_ngram;
  each.forced_first_token = forced_first_token;
  if (!fields["ignore_eos"].boolean().value_or(false)) each.forced_last_token = forced_last_token;
  each.banned_tokens = banned_tokens;
  each.banned_first_tokens = banned_first_tokens;
  if (!fields["min_tokens"]) request.default_min_tokens = min_tokens;
  request.decoder_start = start_token;
  request.continues_prompt = false;
}

}  // namespace keel
