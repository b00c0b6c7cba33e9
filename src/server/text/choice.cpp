#include "server/text/choice.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// How many of a prompt's first tokens, such as BOS, stand for nothing in the text that was sent.
std::size_t count_added_tokens(const Tokenizer& tokenizer, const Prompt& prompt) {
  if (!prompt.text) return 0;
  const std::vector<Token> added = tokenizer.encode("", true);
  return std::ranges::mismatch(added, prompt.tokens).in1 - added.begin();
}

}  // namespace

Choice::Choice(const Tokenizer& tokenizer, const TextRequest& request, int index, int max_tokens)
    : tokenizer_(tokenizer),
      request_(request),
      prompt_(request.prompts[index / request.each.choices]),
      index_(index),
      max_tokens_(max_tokens),
      filter_(request.stops, request.keep_stop) {
  if (request.reply_rules) parser_.emplace(*request.reply_rules);
}

Piece Choice::begin(const std::vector<Logprobs>& scores) {
  const auto context = request_.continues_prompt ? prompt_.tokens : std::span<const Token>();
  detokenizer_ =
      tokenizer_.detokenizer(context, request_.skip_special && request_.shown_specials.empty());
  Piece piece{.index = index_};
  if (request_.echo) echo(scores, piece);
  finished_ = max_tokens_ == 0;
  if (finished_) piece.finish = FinishReason::length;
  return piece;
}

void Choice::echo(const std::vector<Logprobs>& scores, Piece& piece) {
  piece.text = prompt_.text ? *prompt_.text : tokenizer_.decode(prompt_.tokens, false);
  characters_ = count_characters(piece.text);
  if (!request_.each.logprobs) return;

  const std::size_t added = count_added_tokens(tokenizer_, prompt_);
  const auto reader = tokenizer_.detokenizer({}, false);
  std::size_t offset = 0;
  for (std::size_t i = 0; i < prompt_.tokens.size(); ++i) {
    piece.tokens.push_back({prompt_.tokens[i], std::min(offset, characters_)});
    if (i > 0) piece.tokens.back().logprobs = scores.at(i - 1);
    if (i >= added) offset += count_characters(reader->push(prompt_.tokens[i]));
  }
}

Piece Choice::push(TokenDone event) {
  Piece piece{.index = index_};
  ++generated_;
  if (event.finish != Finish::stop_token) piece.token = event.token;
  if (event.logprobs) piece.tokens.push_back({event.token, characters_, std::move(event.logprobs)});

  const bool hidden =
      (event.finish == Finish::stop_token && !request_.keep_stop) || is_skipped(event.token);
  std::string text = hidden ? "" : detokenizer_->push(event.token);
  if (event.finish) text += detokenizer_->finish();
  characters_ += count_characters(text);
  piece.text = filter_.push(text, generated_ > request_.each.min_tokens);

  finished_ = filter_.stopped() || event.finish;
  if (finished_) {
    piece.text += filter_.finish();
    const bool forced = request_.each.forced_last_token && generated_ == max_tokens_;
    const bool stopped = filter_.stopped() || (event.finish == Finish::stop_token && !forced);
    piece.finish = stopped ? FinishReason::stop : FinishReason::length;
    if (filter_.stopped()) piece.stop_string = filter_.found()->text();
  }
  if (parser_) split(piece);
  return piece;
}

// The detokenizer can skip all special tokens or none, so it leaves this to us if some must show.
bool Choice::is_skipped(Token token) const {
  const std::vector<Token>& shown = request_.shown_specials;
  if (!request_.skip_special || shown.empty() || std::ranges::count(shown, token) > 0) return false;
  return tokenizer_.decode({&token, 1}, true).empty() &&
         !tokenizer_.decode({&token, 1}, false).empty();
}

void Choice::split(Piece& piece) {
  piece.parts = parser_->push(piece.text);
  if (parser_->ended()) {
    finished_ = true;
    piece.finish = FinishReason::stop;
  } else if (finished_) {
    for (reply::Part& part : parser_->finish()) reply::append(piece.parts, std::move(part));
  }
  calls_ += std::ranges::count(piece.parts, reply::Part::Kind::call, &reply::Part::kind);
  piece.calls = calls_;
}

}  // namespace keel
