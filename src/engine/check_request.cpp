#include "engine/check_request.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/shortlist.h"
#include "state/decoder.h"

namespace keel::engine {
namespace {

template <class T>
void check_range(const char* field, T value, T lowest, T highest) {
  const bool within = value >= lowest && value <= highest;  // NaN is not
  if (!within) refuse(field, "{} must be from {} to {}, not {}", field, lowest, highest, value);
}

template <class T>
void check_not_negative(const char* field, T value) {
  if (value < 0 || !std::isfinite(value)) {
    refuse(field, "{} must be 0 or more, not {}", field, value);
  }
}

void check_token(const char* field, Token token, int vocabulary) {
  if (token < 0 || token >= vocabulary) {
    refuse(field, "{} has token id {}, but the model's ids are 0 to {}", field, token,
           vocabulary - 1);
  }
}

void check_lengths(const Request& request, int max_model_len) {
  const auto prompt = std::ssize(request.prompt);
  if (prompt == 0) refuse("prompt", "the prompt is empty");
  if (prompt > max_model_len) {
    refuse("prompt", "the prompt has {} tokens, but the maximum context length is {}", prompt,
           max_model_len);
  }
  check_not_negative("max_tokens", request.max_tokens);
  if (prompt + request.max_tokens > max_model_len) {
    refuse("max_tokens",
           "the prompt's {} tokens and max_tokens of {} exceed the maximum context length of {}",
           prompt, request.max_tokens, max_model_len);
  }
  check_range("min_tokens", request.min_tokens, 0, request.max_tokens);
}

void check_sampling(const SamplingParams& sampling, int vocabulary) {
  check_not_negative("temperature", sampling.temperature);
  check_not_negative("top_k", sampling.top_k);
  check_range("top_p", sampling.top_p, 0.F, 1.F);
  check_range("min_p", sampling.min_p, 0.F, 1.F);
  check_range("presence_penalty", sampling.presence_penalty, -2.F, 2.F);
  check_range("frequency_penalty", sampling.frequency_penalty, -2.F, 2.F);
  if (sampling.repetition_penalty <= 0 || !std::isfinite(sampling.repetition_penalty)) {
    refuse("repetition_penalty", "repetition_penalty must be above 0, not {}",
           sampling.repetition_penalty);
  }
  for (const auto& [token, bias] : sampling.logit_bias) {
    check_token("logit_bias", token, vocabulary);
    check_range("logit_bias", bias, -100.F, 100.F);
  }
}

// Each beam needs a candidate for every beam that is not a stop token.
void check_beams(const Request& request, int vocabulary) {
  if (request.matcher) refuse("use_beam_search", "a beam search cannot follow a grammar");
  const int most = std::min(ops::kMaxCandidates, vocabulary);
  if (request.choices + std::ssize(request.stop_tokens) > most) {
    refuse("n", "in a beam search n and the stop tokens may add up to {}, but are {} and {}", most,
           request.choices, request.stop_tokens.size());
  }
  check_range("length_penalty", request.beams->length_penalty, -kMaxLengthPenalty,
              kMaxLengthPenalty);
}

void check_constraints(const Request& request, int vocabulary) {
  for (const Token token : request.banned_tokens) check_token("suppress_tokens", token, vocabulary);
  for (const Token token : request.banned_first_tokens) {
    check_token("begin_suppress_tokens", token, vocabulary);
  }
  check_token("forced_bos_token_id", request.forced_first_token.value_or(0), vocabulary);
  check_token("forced_eos_token_id", request.forced_last_token.value_or(0), vocabulary);
  check_not_negative("no_repeat_ngram_size", request.no_repeat_ngram);
}

void check_source(const Request& request, const Decoder& decoder) {
  if (request.align && decoder.info().alignment_heads == 0) {
    refuse("align", "the request asks to align, but this model has no alignment heads");
  }
  const SourceEncoder* encoder = decoder.source_encoder();
  if (!request.source) {
    if (encoder != nullptr) refuse("source", "this model needs a source to encode");
    return;
  }
  if (encoder == nullptr)
    refuse("source", "the request has a source, but this model has no encoder");
  if (!request.source->content) refuse("source", "the source is empty");
  encoder->check(*request.source);  // first, since it knows what users call it
  check_range("source", request.source->positions, 1, decoder.info().encoder_context);
}

void check_media(const Request& request, const MediaEncoder* encoder) {
  long end = 0;
  int number = 0;
  for (const Media& media : request.media) {
    if (encoder == nullptr) refuse("prompt", "the prompt has a picture, but this model takes none");
    ++number;
    if (!media.content || std::ranges::min(media.grid) < 1) {
      refuse("prompt", "picture {} of the prompt is empty", number);
    }
    const double tokens = 1.0 * media.grid[0] * media.grid[1] * media.grid[2];
    if (tokens > encoder->max_tokens()) {
      refuse("prompt", "picture {} of the prompt has {:.0f} tokens, but the limit is {}", number,
             tokens, encoder->max_tokens());
    }
    const bool in_order = media.first >= end;
    end = long{media.first} + media.tokens();
    if (!in_order || end > std::ssize(request.prompt)) {
      refuse("prompt", "picture {} must lie inside the prompt, after those before it", number);
    }
  }
}

}  // namespace

void check_request(const Request& request, const Decoder& decoder, int max_model_len) {
  const DecoderInfo& model = decoder.info();
  check_lengths(request, max_model_len);
  for (const Token token : request.prompt) check_token("prompt", token, model.vocabulary);
  for (const Token token : request.stop_tokens) {
    check_token("stop_token_ids", token, model.vocabulary);
  }
  check_range("model", static_cast<int>(request.adapter), 0, model.adapters);
  check_media(request, decoder.media_encoder());
  if (request.hands_over && !request.media.empty() && !model.handed_layer)
    refuse("prompt", "the request asks for its media's rows, but this model hands over none");
  check_sampling(request.sampling, model.vocabulary);
  check_range("n", request.choices, 1, kMaxChoices);
  if (request.beams) check_beams(request, model.vocabulary);
  const int most_logprobs = std::min(ops::kMaxTopLogprobs, model.vocabulary);
  check_range("logprobs", request.logprobs.value_or(0), 0, most_logprobs);
  check_range("prompt_logprobs", request.prompt_logprobs.value_or(0), 0, most_logprobs);
  check_constraints(request, model.vocabulary);
  check_source(request, decoder);
}

}  // namespace keel::engine
