#include "text/jinja/lexer.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/literals.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/unicode.h"

namespace keel::jinja {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes the - or + that may follow the opening of a tag.
char take_sign(std::string_view& text) { return take(text, "-") ? '-' : take(text, "+") ? '+' : 0; }

// Removes the closing of a tag, if it is next, and the whitespace that it swallows.
bool take_closing(std::string_view& text, std::string_view closing, bool trims_line) {
  std::string_view rest = text;
  const char sign = take_sign(rest);
  if (!take(rest, closing) || (sign == '+' && !trims_line)) return false;
  if (sign == '-') rest = strip_left(rest);
  if (!sign && trims_line) take(rest, "\n");
  text = rest;
  return true;
}

// Removes the rest of a statement tag that holds `word` alone, if that is next.
bool take_lone_word(std::string_view& text, std::string_view word, bool trims_line) {
  std::string_view rest = strip_left(text);
  if (!take(rest, word)) return false;
  rest = strip_left(rest);
  if (!take_closing(rest, "%}", trims_line)) return false;
  text = rest;
  return true;
}

bool is_word_character(std::string_view text) {
  const char32_t code = code_of(pop_character(text));
  return code == '_' || is_letter(code) || is_decimal(code);
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source), counted_(source) {}

  std::vector<Lexeme> run() {
    try {
      while (!rest_.empty()) read_text_and_tag();
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
    emit(Lexeme::Kind::end, "the end");
    return std::move(lexemes_);
  }

 private:
  void update_line() {
    line_ += std::count(counted_.begin(), counted_.end() - rest_.size(), '\n');
    counted_ = rest_;
  }

  void emit(Lexeme::Kind kind, std::string_view spelling, Value value = {}) {
    lexemes_.push_back({kind, line_, std::string(spelling), std::move(value)});
  }

  // `sign` belongs to the tag that follows, which with `is_block` loses its indentation.
  void emit_text(std::string_view text, char sign, bool is_block) {
    if (sign == '-') {
      text = strip_right(text);
    } else if (!sign && is_block) {
      const std::size_t line = text.rfind('\n') + 1;
      const bool starts_line = line > 0 || text.data() == source_.data() || text.data()[-1] == '\n';
      if (starts_line && strip_left(text.substr(line)).empty()) text = text.substr(0, line);
    }
    if (!text.empty()) emit(Lexeme::Kind::text, "some text", text);
  }

  void read_text_and_tag() {
    update_line();
    std::size_t at = rest_.find('{');
    while (at != kNowhere && rest_.substr(at + 1, 1).find_first_of("{%#") == kNowhere) {
      at = rest_.find('{', at + 1);
    }
    const std::string_view text = rest_.substr(0, at);
    rest_.remove_prefix(text.size());
    const std::string_view opening = rest_.substr(0, 2);
    rest_.remove_prefix(opening.size());
    emit_text(text, take_sign(rest_), opening == "{%" || opening == "{#");
    update_line();
    if (opening == "{#") {
      skip_comment();
    } else if (opening == "{%" && take_lone_word(rest_, "raw", false)) {
      read_raw();
    } else if (!opening.empty()) {
      read_tag(opening);
    }
  }

  void skip_comment() {
    std::size_t at = rest_.find("#}");
    require(at != kNowhere, "a comment is not closed");
    if (at > 0 && (rest_[at - 1] == '-' || rest_[at - 1] == '+')) --at;
    rest_.remove_prefix(at);
    take_closing(rest_, "#}", true);
  }

  void read_raw() {
    for (std::size_t at = rest_.find("{%"); at != kNowhere; at = rest_.find("{%", at + 1)) {
      std::string_view after = rest_.substr(at + 2);
      const char sign = take_sign(after);
      if (take_lone_word(after, "endraw", true)) {
        emit_text(rest_.substr(0, at), sign, true);
        rest_ = after;
        return;
      }
    }
    fail("'raw' is not closed");
  }

  void read_tag(std::string_view opening) {
    const std::string_view closing = opening == "{{" ? "}}" : "%}";
    emit(Lexeme::Kind::symbol, opening);
    open_brackets_ = 0;
    while (true) {
      rest_ = strip_left(rest_);
      update_line();
      require(!rest_.empty(), "'{}' is missing", closing);
      if (open_brackets_ <= 0 && take_closing(rest_, closing, opening == "{%")) break;
      read_lexeme();
    }
    emit(Lexeme::Kind::symbol, closing);
  }

  void read_lexeme() {
    const std::string_view start = rest_;
    if (start[0] == '"' || start[0] == '\'') {
      emit(Lexeme::Kind::literal, "a string", take_string(rest_));
    } else if (start[0] >= '0' && start[0] <= '9') {
      // `rows.0.1` is two subscripts.
      emit(Lexeme::Kind::literal, "a number", take_number(rest_, start.data()[-1] == '.'));
    } else if (is_word_character(start)) {
      while (!rest_.empty() && is_word_character(rest_)) pop_character(rest_);
      emit(Lexeme::Kind::word, start.substr(0, start.size() - rest_.size()));
    } else {
      read_symbol();
    }
  }

  void read_symbol() {
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (take(rest_, pair)) return emit(Lexeme::Kind::symbol, pair);
    }
    const std::string_view symbol = pop_character(rest_);
    const auto is_one_of = [&](std::string_view set) { return set.find(symbol) != kNowhere; };
    require(is_one_of("+-*/%~()[]{}<>=.:|,"), "unexpected character '{}'", symbol);
    open_brackets_ += is_one_of("([{") - is_one_of(")]}");
    emit(Lexeme::Kind::symbol, symbol);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string_view counted_;  // what was left when `line_` was last brought up to date
  int line_ = 1;
  int open_brackets_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  require(tokenizer::is_utf8(source), "the text is not UTF-8");
  std::string text = replace(replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

void fail_at(int line, std::string_view message) { fail("line {}: {}", line, message); }

}  // namespace keel::jinja
