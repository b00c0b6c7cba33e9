#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/text/stop_strings.h"
#include "text/reply/parser.h"

namespace keel {

struct Prompt {
  std::vector<Token> tokens;
  std::optional<std::string> text;  // as it was sent, for echoing
  std::vector<Media> media;
};

// A request for text, whichever route or command it came by.
struct TextRequest {
  std::vector<Prompt> prompts;
  // What each prompt asks of the engine. Its prompt, seed and max_tokens are filled in later.
  Request each;
  std::optional<std::uint64_t> seed;  // empty: a random one for each prompt
  std::optional<int> max_tokens;      // empty: the default, or what fits the context
  int default_max_tokens = std::numeric_limits<int>::max();
  int default_min_tokens = 0;  // gives way to a lower max_tokens, and holds no stop string back
  int least_beams = 1;         // a search is this wide, though fewer choices are wanted
  // If set, the prompts go to the model's encoder, and this is all of the decoder's.
  std::optional<Token> decoder_start;

  std::vector<StopString> stops;
  bool keep_stop = false;
  bool skip_special = true;
  bool continues_prompt = true;  // false for a text of its own, which has no leading space
  bool echo = false;
  std::optional<reply::Rules> reply_rules;  // if set, pieces come in parts too
  std::vector<Token> shown_specials;        // in spite of skip_special
};

// A token with its logprobs, and its place in its choice's text, counted in characters.
struct ScoredToken {
  Token token = 0;
  std::size_t offset = 0;
  std::optional<Logprobs> logprobs;  // a prompt's first token has none
};

enum class FinishReason { stop, length };

// A stretch of one choice: the echoed prompt, one token, or a sum of those.
struct Piece {
  int index = 0;  // counts all choices of the first prompt, then of the next
  std::string text;
  std::vector<ScoredToken> tokens;  // if logprobs were asked for
  std::optional<FinishReason> finish;
  std::optional<std::string> stop_string;  // that brought the finish
  std::vector<reply::Part> parts;
  int calls = 0;               // of the choice, up to the piece's end
  std::optional<Token> token;  // if it is one, and no stop token
};

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int completion_tokens = 0;
  int reasoning_tokens = 0;  // of those
};

}  // namespace keel
