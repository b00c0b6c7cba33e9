#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/tokenizer/unicode.h"

namespace keel::jinja {
namespace {

constexpr char32_t kCapitalDottedI = 0x130;
constexpr char32_t kCapitalSharpS = 0x1E9E;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kSubscriptIota = 0x345;

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

bool is_case_ignorable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return std::u32string_view(U"'.:\u00B7\u0387\u2018\u2019\u2024\u2027").find(code) !=
             std::u32string_view::npos ||
         category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK;
}

bool word_goes_on(std::string_view rest) {
  while (!rest.empty()) {
    const char32_t code = code_of(pop_character(rest));
    if (!is_case_ignorable(code)) return is_cased(code);
  }
  return false;
}

// Letters such as the sharp s and the ligatures become several capitals, as they fold.
void append_capital(std::string& out, char32_t code, bool title) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count <= 1 || code == kCapitalDottedI || code == kCapitalSharpS) {
    append_code(out, title ? utf8proc_totitle(code) : utf8proc_toupper(code));
    return;
  }
  const bool ends_in_iota = folded[count - 1] == U'\u03B9';
  if (title && ends_in_iota &&
      in_categories(utf8proc_totitle(code), UTF8PROC_CATEGORY_LT, UTF8PROC_CATEGORY_LT)) {
    append_code(out, utf8proc_totitle(code));
    return;
  }
  if (title && ends_in_iota) folded[count - 1] = kSubscriptIota;
  bool raise = true;
  for (int i = 0; i < count; ++i) {
    append_code(out, raise ? utf8proc_toupper(folded[i]) : folded[i]);
    if (title && !in_categories(folded[i], UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_LM)) {
      raise = false;
    }
  }
}

}  // namespace

std::size_t count_characters(std::string_view text) {
  std::size_t count = 0;
  for (const char byte : text) count += !continues_character(byte);
  return count;
}

std::string_view pop_character(std::string_view& text) {
  std::size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && continues_character(text[start])) --start;
  return text.substr(start);
}

std::size_t byte_offset(std::string_view text, std::size_t index) {
  std::size_t offset = 0;
  while (offset < text.size() && (continues_character(text[offset]) || index-- > 0)) ++offset;
  spend_on_bytes(offset);
  return offset;
}

char32_t code_of(std::string_view character) {
  utf8proc_int32_t code = 0;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(character.data());
  return utf8proc_iterate(bytes, character.size(), &code) > 0 ? static_cast<char32_t>(code)
                                                              : U'\uFFFD';
}

void append_code(std::string& out, char32_t code) {
  require(code <= 0x10FFFF && utf8proc_codepoint_valid(code), "U+{:X} is not a character",
          static_cast<unsigned>(code));
  tokenizer::append_character(out, code);
}

bool is_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
         in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }

bool is_digit(char32_t code) {
  require(utf8proc_category(code) != UTF8PROC_CATEGORY_NO, "isdigit of U+{:04X} is not supported",
          static_cast<unsigned>(code));
  return is_decimal(code);
}

bool is_numeral(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_lower(char32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || utf8proc_islower(code);
}

bool is_upper(char32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU || utf8proc_isupper(code);
}

bool is_cased(char32_t code) {
  return is_lower(code) || is_upper(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

std::string_view strip_left(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(code_of(pop_character(rest)));) {
    spend(1);
    text = rest;
  }
  return text;
}

std::string_view strip_right(std::string_view text) {
  while (!text.empty() && is_space(code_of(last_character(text)))) {
    spend(1);
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::string change_case(std::string_view text, Case target) {
  spend_on_characters(text.size());
  std::string out;
  bool after_cased = false;
  bool in_word = false;
  while (!text.empty()) {
    const char32_t code = code_of(pop_character(text));
    if (target == Case::upper || (target == Case::capitalized && out.empty()) ||
        (target == Case::title && !after_cased)) {
      append_capital(out, code, target != Case::upper);
    } else if (code == kCapitalDottedI) {
      out += "i\u0307";
    } else if (code == kCapitalSigma && in_word && !word_goes_on(text)) {
      out += "\u03C2";
    } else {
      append_code(out, utf8proc_tolower(code));
    }
    after_cased = is_cased(code);
    if (!is_case_ignorable(code)) in_word = after_cased;
  }
  return out;
}

}  // namespace keel::jinja
