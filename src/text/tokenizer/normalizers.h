#pragma once

#include <functional>
#include <string>

#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/piece.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {

using Normalizer = std::function<OwnedPiece(Piece)>;

namespace normalizers {

Normalizer unicode(NormalForm form);
Normalizer lowercase();
Normalizer strip_accents();
Normalizer precompiled(CharacterMap map);
Normalizer prepend(std::string prefix);
Normalizer replace(Pattern pattern, std::string with);
Normalizer strip(bool left, bool right);

}  // namespace normalizers
}  // namespace keel::tokenizer
