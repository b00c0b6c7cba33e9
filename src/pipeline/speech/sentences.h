#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

// These take valid UTF-8. The pieces are views of it, without the white space around them.
namespace keel::speech {

std::vector<std::string_view> split_sentences(std::string_view text);

// Runs of whole sentences of so many bytes at most. A longer sentence is cut.
std::vector<std::string_view> split_passages(std::string_view text, std::size_t bytes);

// Each ends with its comma, colon or semicolon.
std::vector<std::string_view> split_clauses(std::string_view sentence);

// Into pieces of so many characters at most, after a clause or else a word where it can.
std::vector<std::string_view> split_to_fit(std::string_view text, std::size_t characters);

}  // namespace keel::speech
