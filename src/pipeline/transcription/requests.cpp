#include "pipeline/transcription/requests.h"

#include <algorithm>

#include "base/error.h"
#include "pipeline/transcription/timestamp_rule.h"
#include "text/tokenizer.h"

namespace keel::transcription {
namespace {

class RangeRule final : public TokenRule {
 public:
  explicit RangeRule(TokenRange range) : range_(range) {}
  AllowedTokens after(std::span<const Token>) const override { return {.high = range_}; }

 private:
  TokenRange range_;
};

// Goes on from a timestamp that is part of the prompt.
class OpenedRule final : public TokenRule {
 public:
  OpenedRule(std::shared_ptr<const TokenRule> rule, Token opening)
      : rule_(std::move(rule)), opening_(opening) {}

  AllowedTokens after(std::span<const Token> generated) const override {
    std::vector<Token> all(generated.size() + 1, opening_);
    std::ranges::copy(generated, all.begin() + 1);
    return rule_->after(all);
  }

 private:
  std::shared_ptr<const TokenRule> rule_;
  Token opening_;
};

const Language* choose_language(const Settings& settings, const Options& options) {
  if (options.translate && !settings.multilingual) {
    refuse("model", "this model knows only English, so it cannot translate");
  }
  if (options.language.empty()) return settings.multilingual ? nullptr : &settings.languages[0];
  if (const Language* language = settings.find_language(options.language)) return language;
  std::string codes;
  for (const Language& language : settings.languages) codes += fmt::format(" {}", language.code);
  refuse("language", "this model does not know the language '{:.32}'; it has{}", options.language,
         codes);
}

// Whisper learnt to give up to half of its context to the text before a window.
std::vector<Token> encode_prompt(const Settings& settings, const Tokenizer& tokenizer,
                                 std::string_view prompt, int context) {
  constexpr std::string_view kSpace = " \t\r\n";
  constexpr int kLongestToken = 128;
  const std::size_t first = prompt.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  prompt = prompt.substr(first, prompt.find_last_not_of(kSpace) + 1 - first);
  const int most = context / 2 - 1;
  if (std::ssize(prompt) > most * kLongestToken) {
    refuse("prompt", "the prompt has {} bytes, but the limit is {} tokens", prompt.size(), most);
  }
  std::vector<Token> tokens;
  try {
    tokens = tokenizer.encode(fmt::format(" {}", prompt), false);
  } catch (const InvalidRequest& error) {
    throw InvalidRequest("prompt", error.what());
  }
  if (std::ssize(tokens) > most) {
    refuse("prompt", "the prompt has {} tokens, but the limit is {}", tokens.size(), most);
  }
  for (const Token token : tokens) {
    if (token < settings.end_of_text) continue;
    refuse("prompt", "the prompt has the special token {}", tokenizer.spelling_of(token));
  }
  tokens.insert(tokens.begin(), settings.previous_text);
  return tokens;
}

template <class T>
void check_range(const char* field, T value, T lowest, T highest) {
  const bool within = value >= lowest && value <= highest;  // NaN is not
  if (!within) refuse(field, "{} must be from {} to {}, not {}", field, lowest, highest, value);
}

}  // namespace

Requests::Requests(const Settings& settings, const Tokenizer& tokenizer, Options options,
                   int context)
    : settings_(settings),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      language_(choose_language(settings, options_)),
      previous_text_(encode_prompt(settings, tokenizer, options_.prompt, context)) {
  check_range("temperature", options_.temperature, 0.F, 2.F);
  check_range("beams", options_.beams, 1, kMaxChoices);
  check_range<double>("length_penalty", options_.length_penalty, -kMaxLengthPenalty,
                      kMaxLengthPenalty);
  const auto prompt = previous_text_.size() + task_tokens(settings.languages[0]).size();
  const int room = context - static_cast<int>(prompt);
  max_tokens_ = options_.max_tokens.value_or(room);
  check_range("max_completion_tokens", max_tokens_, 1, room);
}

std::vector<Token> Requests::task_tokens(const Language& language) const {
  if (!settings_.multilingual) return {settings_.start};
  return {settings_.start, language.token,
          options_.translate ? settings_.translate : settings_.transcribe};
}

Request Requests::no_speech(const Source& source) const {
  return {.prompt = {settings_.start, settings_.no_speech}, .prompt_logprobs = 0, .source = source};
}

Request Requests::detect_language(const Source& source) const {
  const auto [lowest, highest] = std::ranges::minmax(settings_.languages, {}, &Language::token);
  return {.prompt = {settings_.start},
          .sampling = {.temperature = 0},
          .max_tokens = 1,
          .logprobs = 0,
          .source = source,
          .rule = std::make_shared<RangeRule>(TokenRange{lowest.token, highest.token + 1})};
}

Request Requests::decode(const Source& source, const Language& language, float temperature,
                         std::uint64_t seed) const {
  Request request{.prompt = previous_text_,
                  .sampling = {.temperature = temperature, .seed = seed},
                  .choices = options_.beams,
                  .max_tokens = max_tokens_,
                  .stop_tokens = {settings_.end_of_text},
                  .logprobs = 0,
                  .source = source,
                  .banned_tokens = settings_.banned,
                  .banned_first_tokens = settings_.banned_first,
                  .rule = std::make_shared<TimestampRule>(
                      settings_.end_of_text, settings_.timestamps, settings_.latest_start)};
  std::ranges::copy(task_tokens(language), std::back_inserter(request.prompt));
  if (options_.beams > 1 && temperature == 0) {
    request.beams = BeamParams{.length_penalty = options_.length_penalty};
  }
  return request;
}

std::optional<Request> Requests::extend(Request decode, std::span<const Token> tokens) const {
  decode.max_tokens -= static_cast<int>(tokens.size());
  if (decode.max_tokens < 1) return std::nullopt;
  std::ranges::copy(tokens, std::back_inserter(decode.prompt));
  decode.banned_first_tokens.push_back(settings_.end_of_text);
  decode.rule = std::make_shared<OpenedRule>(decode.rule, tokens.back());
  return decode;
}

Request Requests::align(const Source& source, const Language& language,
                        std::span<const Token> text) const {
  Request request{.prompt = task_tokens(language), .source = source, .align = true};
  request.prompt.push_back(settings_.no_timestamps);
  std::ranges::copy(text, std::back_inserter(request.prompt));
  return request;
}

}  // namespace keel::transcription
