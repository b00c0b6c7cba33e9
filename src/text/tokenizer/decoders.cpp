#include "text/tokenizer/decoders.h"

#include <utility>

#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

class ByteLevel final : public DecodeStep {
 public:
  void push(std::string_view piece, TextSink next) override { next(repair_.push(bytes_of(piece))); }
  void finish(TextSink next) override { next(repair_.finish()); }
  std::string bytes_of(std::string_view piece) const override { return from_byte_level(piece); }

 private:
  Utf8Repair repair_;
};

// A run of byte tokens is text only if all of it is well-formed; otherwise each byte is U+FFFD.
// So a run is held back until it ends or breaks.
class ByteFallback final : public DecodeStep {
 public:
  void push(std::string_view piece, TextSink next) override {
    const auto byte = from_byte_token(piece);
    if (!byte) {
      finish(next);
      next(piece);
      return;
    }
    run_ += *byte;
    whole_ += valid_prefix(std::string_view(run_).substr(whole_));
    broken_ = broken_ || run_.size() - whole_ >= kLongestCharacter;
    if (broken_) replace_run(next);
  }

  void finish(TextSink next) override {
    if (whole_ < run_.size()) replace_run(next);
    end_context(next);
  }

  void end_context(TextSink next) override {
    if (whole_ > 0) next(std::string_view(run_).substr(0, whole_));
    run_.erase(0, std::exchange(whole_, 0));
    broken_ = false;
  }

  std::string bytes_of(std::string_view piece) const override {
    const auto byte = from_byte_token(piece);
    return byte ? std::string(1, *byte) : std::string(piece);
  }

 private:
  static constexpr std::size_t kLongestCharacter = 4;

  void replace_run(TextSink next) {
    for (std::size_t i = 0; i < run_.size(); ++i) next(kReplacementCharacter);
    run_.clear();
    whole_ = 0;
  }

  std::string run_;
  std::size_t whole_ = 0;  // How much of the run is whole characters.
  bool broken_ = false;
};

class Join final : public DecodeStep {
 public:
  explicit Join(std::string separator) : separator_(std::move(separator)) {}

  void push(std::string_view piece, TextSink next) override {
    if (std::exchange(started_, true)) next(separator_);
    next(piece);
  }

 private:
  std::string separator_;
  bool started_ = false;
};

// Replaces by `with`, but by `in_first` in the first token.
class Replace final : public DecodeStep {
 public:
  Replace(Pattern pattern, std::string in_first, std::string with)
      : pattern_(std::move(pattern)), in_first_(std::move(in_first)), with_(std::move(with)) {}

  void push(std::string_view piece, TextSink next) override {
    next(pattern_.replace(piece, std::exchange(started_, true) ? with_ : in_first_));
  }

  std::string bytes_of(std::string_view piece) const override {
    return is_utf8(piece) ? pattern_.replace(piece, with_) : std::string(piece);
  }

 private:
  Pattern pattern_;
  std::string in_first_;
  std::string with_;
  bool started_ = false;
};

class JoinPieces final : public DecodeStep {
 public:
  explicit JoinPieces(std::string prefix) : prefix_(std::move(prefix)) {}

  void push(std::string_view piece, TextSink next) override {
    next(std::exchange(started_, true) ? bytes_of(piece) : std::string(piece));
  }

  std::string bytes_of(std::string_view piece) const override {
    if (piece.starts_with(prefix_)) return std::string(piece.substr(prefix_.size()));
    return " " + std::string(piece);
  }

 private:
  std::string prefix_;
  bool started_ = false;
};

class Strip final : public DecodeStep {
 public:
  Strip(std::string character, std::size_t left, std::size_t right, bool fused)
      : character_(std::move(character)), left_(left), right_(right), fused_(fused) {}

  void push(std::string_view piece, TextSink next) override {
    if (!fused_) return next(bytes_of(piece));
    piece = without_left(piece, left_);
    if (!piece.empty()) left_ = 0;
    held_ += piece;
    const std::string_view certain = without_right(held_);
    next(certain);
    held_.erase(0, certain.size());
  }

  void end_context(TextSink next) override {
    if (!held_.empty()) next(std::exchange(held_, {}));
  }

  std::string bytes_of(std::string_view piece) const override {
    std::size_t allowed = left_;
    return std::string(fused_ ? piece : without_right(without_left(piece, allowed)));
  }

 private:
  std::string_view without_left(std::string_view text, std::size_t& allowed) const {
    for (; allowed > 0 && text.starts_with(character_); --allowed) {
      text.remove_prefix(character_.size());
    }
    return text;
  }

  std::string_view without_right(std::string_view text) const {
    for (std::size_t i = 0; i < right_ && text.ends_with(character_); ++i) {
      text.remove_suffix(character_.size());
    }
    return text;
  }

  std::string character_;
  std::size_t left_;
  std::size_t right_;
  bool fused_;
  std::string held_;
};

}  // namespace

template <class Step>
void Decoder::add(const Step& step) {
  makers_.emplace_back([step] { return std::make_unique<Step>(step); });
}

void Decoder::add_byte_level() {
  require(!fused_, "a ByteLevel decoder after the tokens are fused is not supported");
  add(ByteLevel());
  add_fuse();
}

void Decoder::add_byte_fallback() {
  require(!fused_, "a ByteFallback decoder after the tokens are fused is not supported");
  add(ByteFallback());
}

void Decoder::add_fuse() { fused_ = true; }

void Decoder::add_join(const std::string& separator) {
  add(Join(separator));
  add_fuse();
}

void Decoder::add_replace(const Pattern& pattern, const std::string& with) {
  require(!fused_ || pattern.is_one_character(),
          "after the tokens are fused, a Replace decoder may replace only one character");
  add(Replace(pattern, with, with));
}

void Decoder::add_metaspace(const std::string& replacement, bool drop_in_first) {
  const std::string in_first = drop_in_first ? "" : " ";
  add(Replace(Pattern::literal(replacement), in_first, fused_ ? in_first : " "));
}

void Decoder::add_word_piece(const std::string& prefix, bool clean_up) {
  require(!fused_, "a WordPiece decoder after the tokens are fused is not supported");
  add(JoinPieces(prefix));
  if (!clean_up) return;
  static constexpr std::pair<const char*, const char*> kCleanUps[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [from, to] : kCleanUps) add_replace(Pattern::literal(from), to);
}

void Decoder::add_strip(const std::string& character, std::size_t left, std::size_t right) {
  add(Strip(character, left, right, fused_));
}

DecodeSteps Decoder::start() const {
  DecodeSteps steps;
  steps.reserve(makers_.size());
  for (const auto& make : makers_) steps.push_back(make());
  return steps;
}

}  // namespace keel::tokenizer
