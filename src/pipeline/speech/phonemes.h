#pragma once

#include <string>
#include <string_view>

namespace keel::speech {

// A sentence in IPA, with the marks that end its clauses. `language` is one of eSpeak NG's voices.
// That runs as a program of its own, so no text can make it end this one. Throws if it is missing.
std::string to_phonemes(std::string_view sentence, const std::string& language);

}  // namespace keel::speech
