#pragma once

#include <string>
#include <string_view>
#include <vector>

// A split model's files are named as in model-00002-of-00003.gguf.
namespace keel::gguf {

// The names of all parts of the same model, in order. A name of another form is its only part.
std::vector<std::string> parts_of(const std::string& name);

// Without the ending, and without a part's numbers.
std::string_view stem_of(std::string_view name);

}  // namespace keel::gguf
