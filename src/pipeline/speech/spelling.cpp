#include "pipeline/speech/spelling.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "pipeline/speech/phonemes.h"
#include "pipeline/speech/sentences.h"
#include "text/tokenizer/unicode.h"

namespace keel::speech {
namespace {

// Voices were trained on single sentences, and lose their way in much longer ones.
constexpr std::size_t kPieceLetters = 300;
constexpr std::size_t kLetterSymbols = 2;

void append(Spelling::Symbols& to, const Spelling::Symbols& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

Spelling::Spelling(const Checkpoint& checkpoint, int vocabulary) {
  const Config config = checkpoint.settings();
  config.has("piper") ? read_piper(config.section("piper")) : read_vocabulary(checkpoint);
  for (const auto& [letter, symbols] : letters_) {
    require(!symbols.empty() && symbols.size() <= kLetterSymbols &&
                std::ranges::max(symbols) < vocabulary,
            "{}: the letter {} must have one or two of the model's {} symbols", checkpoint.path(),
            letter, vocabulary);
  }
  require(blank_.size() <= 1, "{}: the blank must be one symbol", checkpoint.path());
  // A missing program or language should show at the start.
  if (!language_.empty()) to_phonemes("a", language_);
}

void Spelling::read_piper(const Config& voice) {
  const std::string type = voice.text("phoneme_type", "espeak");
  if (type != "espeak" && type != "text")
    voice.reject("phoneme_type", "but only espeak and text are supported");
  if (!voice.section("phoneme_map").empty()) voice.reject("phoneme_map", "which is not supported");
  if (type == "espeak") language_ = voice.section("espeak").text("voice");
  decomposes_ = true;
  const Config ids = voice.section("phoneme_id_map");
  for (const std::string& letter : ids.keys()) letters_[letter] = ids.indices(letter);
  for (const auto& [letter, symbols] : {std::pair{"^", &start_}, {"_", &blank_}, {"$", &end_}}) {
    if (!ids.has(letter)) voice.reject("phoneme_id_map", fmt::format("which lacks {}", letter));
    *symbols = ids.indices(letter);
  }
}

void Spelling::read_vocabulary(const Checkpoint& checkpoint) {
  const std::optional<std::string> text = checkpoint.read_text("vocab.json");
  require(text.has_value(), "{} has no vocab.json", checkpoint.path());
  const auto stored = parse_json_object(*text, "vocab.json");
  const Config ids(*stored, "vocab.json");
  for (const std::string& letter : ids.keys()) letters_[letter] = {ids.index(letter)};
  const char* name = "tokenizer_config.json";
  const auto settings = parse_json_object(checkpoint.read_text(name).value_or("{}"), name);
  const Config tokenizer(*settings, name);
  if (tokenizer.flag("phonemize", true)) language_ = "en-us";
  if (tokenizer.flag("add_blank", true)) blank_ = {0};
  lowercases_ = tokenizer.flag("normalize", true);
}

std::string Spelling::known_letters(std::string_view text, std::u32string& unknown) const {
  std::string known;
  tokenizer::for_each_character(text, [&](char32_t code, std::string_view bytes) {
    std::string letter(tokenizer::is_space(code) ? " " : bytes);
    if (lowercases_ && !letters_.contains(letter)) letter = tokenizer::to_lowercase(letter);
    if (letters_.contains(letter)) {
      known += letter;
    } else if (tokenizer::is_word(code) && unknown.find(code) == unknown.npos) {
      unknown += code;
    }
  });
  return known;
}

std::vector<Spelling::Symbols> Spelling::spell(std::string_view sentence,
                                               std::u32string& unknown) const {
  std::string text = language_.empty() ? std::string(sentence) : to_phonemes(sentence, language_);
  if (decomposes_) text = tokenizer::to_normal_form(text, tokenizer::NormalForm::nfd);
  text = known_letters(text, unknown);
  std::vector<Symbols> pieces;
  for (const std::string_view piece : split_to_fit(text, kPieceLetters)) {
    Symbols& symbols = pieces.emplace_back(start_);
    append(symbols, blank_);
    tokenizer::for_each_character(piece, [&](char32_t, std::string_view letter) {
      if (const auto found = letters_.find(letter); found != letters_.end())
        append(symbols, found->second);
      append(symbols, blank_);
    });
    append(symbols, end_);
  }
  return pieces;
}

}  // namespace keel::speech
