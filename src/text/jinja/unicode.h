#pragma once

#include <string>
#include <string_view>

// UTF-8 text as Python's str sees it: a character is a code point.
namespace keel::jinja {

std::size_t count_characters(std::string_view text);
// Removes the first character of `text`, which is not empty, and returns it.
std::string_view pop_character(std::string_view& text);
std::string_view last_character(std::string_view text);
// Where character `index` starts, or the size of `text` if it has no such character.
std::size_t byte_offset(std::string_view text, std::size_t index);
char32_t code_of(std::string_view character);
void append_code(std::string& out, char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
// Throws for numerals such as fractions and superscripts, which the Unicode tables here lump.
bool is_digit(char32_t code);
bool is_numeral(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_cased(char32_t code);

std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);
inline std::string_view strip(std::string_view text) { return strip_left(strip_right(text)); }

enum class Case { lower, upper, capitalized, title };
std::string change_case(std::string_view text, Case target);

}  // namespace keel::jinja
