#pragma once

#include <iosfwd>
#include <vector>

#include "ops/plan.h"
#include "state/decoder.h"
#include "state/source.h"

namespace keel {

// Takes pairs of POSITIONS and FILE.
std::vector<Source> read_sources(std::istream& words);

// Runs the requests on standard input through an engine, all at once, and prints the tokens of
// each one's best choice. A line sets a part of the requests that follow, or makes one:
//   prompt|stop|ban|ban_first TOKEN...
//   timestamps END_OF_TEXT FIRST LATEST_START     Whisper's rule
//   generate BEAMS MAX_TOKENS POSITIONS FILE      0 beams is greedy decoding
void generate(const Decoder& model, ops::Plan& plan);

}  // namespace keel
