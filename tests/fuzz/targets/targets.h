#pragma once

#include <source_location>
#include <string_view>

#include "base/error.h"

namespace keel::fuzz {

// Each may throw an Error. Any other way of failing is a fault.
void safetensors(std::string_view input);
void gguf(std::string_view input);
void onnx_graph(std::string_view input);
void torch_file(std::string_view input);
void tokenizer_json(std::string_view input);
void jinja_template(std::string_view input);
void model_reply(std::string_view input);
void text_format(std::string_view input);
void multipart(std::string_view input);
void request(std::string_view input);

// An input that stands for several files has a line of "%%" between them. Returns the first, and
// leaves the others.
std::string_view cut_section(std::string_view& input);

// For each Error that is caught. It is a fine outcome, unless the input was said to be sound.
void note_refusal(const Error& error);

// Aborts unless the property holds, since an exception could pass for a refusal.
void expect(bool holds, std::string_view property,
            std::source_location where = std::source_location::current());

}  // namespace keel::fuzz
