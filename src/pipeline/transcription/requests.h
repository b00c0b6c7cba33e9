#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/request.h"
#include "pipeline/transcription/options.h"
#include "pipeline/transcription/settings.h"

namespace keel {
class Tokenizer;
}

namespace keel::transcription {

// What the engine is asked about the windows of one recording. Requests on the same source share
// its encoding.
class Requests {
 public:
  // Throws InvalidRequest for a bad option. The first two must outlive it.
  Requests(const Settings& settings, const Tokenizer& tokenizer, Options options, int context);

  const Settings& settings() const { return settings_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Options& options() const { return options_; }
  // Null if it has to be detected.
  const Language* given_language() const { return language_; }

  // Its one prompt logprob is that of there being no speech.
  Request no_speech(const Source& source) const;
  // Its one token is the language's.
  Request detect_language(const Source& source) const;
  // Above temperature 0, as many samples are drawn as there would be beams.
  Request decode(const Source& source, const Language& language, float temperature,
                 std::uint64_t seed) const;
  // Makes the model go on from `tokens`, which end by opening a phrase. Empty if there is no room.
  std::optional<Request> extend(Request decode, std::span<const Token> tokens) const;
  // Its last `text.size() + 1` positions are those that predict the text and its end.
  Request align(const Source& source, const Language& language, std::span<const Token> text) const;

 private:
  std::vector<Token> task_tokens(const Language& language) const;

  const Settings& settings_;
  const Tokenizer& tokenizer_;
  Options options_;
  const Language* language_;
  std::vector<Token> previous_text_;
  int max_tokens_;
};

}  // namespace keel::transcription
