#include "text/tokenizer/regex_dialect.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace keel::tokenizer {
namespace {

// PCRE2's \w lacks marks and joining punctuation. Outside a class, Oniguruma's also has the
// superscripts and fractions of Latin-1.
constexpr std::string_view kWordInClass = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
constexpr std::string_view kLatinNumerals = R"(\xB2\xB3\xB9\xBC-\xBE)";

// Bare, these name scripts in Oniguruma but script extensions in PCRE2.
constexpr std::array<std::string_view, 12> kScripts = {
    "Arabic", "Bengali", "Cyrillic", "Devanagari", "Greek", "Han",
    "Hangul", "Hebrew",  "Hiragana", "Katakana",   "Latin", "Thai"};

class Translator {
 public:
  explicit Translator(std::string_view source) : source_(source), rest_(source) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_.size() > 1 && skip("\\")) {
        escape(take(1)[0]);
      } else if (class_depth_ > 0) {
        class_member();
      } else {
        outside_class();
      }
    }
    return out_;
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view prefix) {
    return rest_.starts_with(prefix) && !take(prefix.size()).empty();
  }

  [[noreturn]] void unsupported(std::string_view construct) const {
    fail("the regex {} uses {}, which is not supported", source_, construct);
  }

  void add_set(std::string_view members, bool negated, char letter) {
    if (class_depth_ == 0) {
      out_ += fmt::format("[{}{}]", negated ? "^" : "", members);
    } else if (negated) {
      unsupported(fmt::format("\\{} inside a class", letter));
    } else {
      out_ += members;
    }
  }

  void escape(char letter) {
    const std::string word = fmt::format("{}{}", kWordInClass, class_depth_ ? "" : kLatinNumerals);
    switch (letter) {
      // PCRE2's \s also takes U+180E.
      case 's': out_ += R"(\p{White_Space})"; break;
      case 'S': out_ += R"(\P{White_Space})"; break;
      case 'w':
      case 'W': add_set(word, letter == 'W', letter); break;
      case 'h':
      case 'H': add_set("0-9A-Fa-f", letter == 'H', letter); break;
      case 'b':
      case 'B': boundary(word, letter); break;
      case 'p':
      case 'P': property(letter); break;
      case 'u': out_ += fmt::format("\\x{{{}}}", take(4)); break;
      case 'x':
        out_ += fmt::format("\\x{}", take(rest_.starts_with('{') ? braced_size() : 0));
        break;
      case 'v': out_ += R"(\x0B)"; break;
      default:
        if (std::string_view("CEGKMOQVYy").find(letter) != std::string_view::npos) {
          unsupported(fmt::format("\\{}", letter));
        }
        out_ += {'\\', letter};
    }
  }

  void boundary(std::string_view word, char letter) {
    if (class_depth_ > 0) unsupported(fmt::format("\\{} inside a class", letter));
    const bool between = letter == 'b';
    out_ += fmt::format("(?(?<=[{0}])(?{1}[{0}])|(?{2}[{0}]))", word, between ? '!' : '=',
                        between ? '=' : '!');
  }

  // Zero if the brace is never closed.
  std::size_t braced_size() const { return rest_.find('}') + 1; }

  void property(char letter) {
    if (!rest_.starts_with('{') || braced_size() == 0) unsupported("\\p without braces");
    const std::string_view braced = take(braced_size());
    const std::string_view name = braced.substr(1, braced.size() - 2);
    const bool script = std::ranges::find(kScripts, name) != kScripts.end();
    out_ += fmt::format("\\{}{{{}{}}}", letter, script ? "sc:" : "", name);
  }

  // A class nested in another is their union.
  void class_member() {
    for (const std::string_view construct : {"&&", "[^", "[:"}) {
      if (rest_.starts_with(construct)) unsupported(fmt::format("{} inside a class", construct));
    }
    if (skip("[")) {
      ++class_depth_;
    } else if (skip("]")) {
      if (--class_depth_ == 0) out_ += ']';
    } else {
      out_ += take(1);
    }
  }

  void outside_class() {
    if (skip("[")) {
      class_depth_ = 1;
      out_ += skip("^") ? "[^" : "[";
      if (skip("]")) out_ += "\\]";
    } else if (skip("(?")) {
      const std::string_view flags = rest_.substr(0, rest_.find_first_not_of("imsx-"));
      if (flags.find_first_of("msx") != std::string_view::npos) {
        unsupported(fmt::format("the flags (?{})", flags));
      }
      out_ += "(?";
    } else if (skip("{")) {
      interval();
    } else {
      out_ += take(1);
    }
  }

  // In Ruby syntax {,n} is {0,n}, and {n,m}+ and {n}? repeat the repetition.
  void interval() {
    out_ += '{';
    const std::string_view bounds = rest_.substr(0, rest_.find_first_not_of("0123456789,"));
    const std::string_view after = rest_.substr(bounds.size());
    if (bounds.empty() || bounds == "," || !after.starts_with('}')) return;
    if (after.starts_with("}+") ||
        (after.starts_with("}?") && bounds.find(',') == std::string_view::npos)) {
      unsupported(fmt::format("{{{}{}", bounds, after.substr(0, 2)));
    }
    if (bounds.starts_with(',')) out_ += '0';
  }

  std::string_view source_;
  std::string_view rest_;
  std::string out_;
  int class_depth_ = 0;
};

}  // namespace

std::string to_pcre2_syntax(std::string_view source) { return Translator(source).run(); }

}  // namespace keel::tokenizer
