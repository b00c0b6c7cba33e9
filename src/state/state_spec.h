#pragma once

#include <cstddef>

namespace keel {

enum class StateKind {
  paged,    // a row for each token: keys and values, latent KV, index keys
  window,   // the same, but only the last `window` tokens are ever read
  slot,     // one block for the whole sequence, zero at its start: recurrent state
  encoder,  // a row for each encoder position, written once
};

// One piece of per-request state, as a layer declares it at load.
struct StateSpec {
  StateKind kind = StateKind::paged;
  std::size_t bytes = 0;  // for each token, or for each slot
  int window = 0;
};

// An index into DecoderInfo::states.
enum class StateId : int {};

}  // namespace keel
