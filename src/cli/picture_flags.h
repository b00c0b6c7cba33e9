#pragma once

#include <string>
#include <string_view>

#include "media/processor.h"

// Readers of vLLM's flags for pictures. Each throws an Error that says what the value must be.
namespace keel::cli {

media::PixelBounds read_processor_kwargs(std::string_view text);

// The most pictures in a request, or `usual` if the text names only other kinds of media.
int read_picture_limit(std::string_view text, int usual);

std::string read_host(const std::string& text);

}  // namespace keel::cli
