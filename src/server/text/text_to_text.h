#pragma once

#include <optional>
#include <vector>

#include "server/json/fields.h"
#include "server/text/beam_options.h"

namespace keel {

// How a model decodes whose prompt goes to its encoder, as its checkpoint says.
struct TextToText {
  // `settings` is a generation config, and `config` the model's. Throws InvalidRequest.
  TextToText(Fields& settings, Fields& config, int vocabulary);

  // Adds these settings to a request whose other options have been read.
  void apply(Fields& fields, TextRequest& request) const;

  Token start_token = 0;
  bool samples = false;
  BeamDefaults beams;
  std::optional<int> max_tokens;
  int min_tokens = 0;
  int no_repeat_ngram = 0;
  std::optional<Token> forced_first_token;
  std::optional<Token> forced_last_token;
  std::vector<Token> banned_tokens;
  std::vector<Token> banned_first_tokens;
};

}  // namespace keel
