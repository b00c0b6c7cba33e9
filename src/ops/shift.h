#pragma once

#include <string>

#include "ops/slots.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Gives each row the input of the position before it, and zeros at position 0. A slot keeps the
// latest inputs, enough to go back over drafts. Padding rows get any output.
struct Shift {
  static constexpr std::string_view kName = "shift";

  struct Spec {
    int columns = 0;
    int max_drafts = 0;

    // One more than is read, so that a row can be run twice.
    KEEL_HOST_DEVICE int kept_rows() const { return max_drafts + 2; }
    std::size_t slot_bytes() const { return sizeof(float) * kept_rows() * columns; }
  };

  struct Args {
    Batch batch;
    Matrix input;  // these two are fp32, and apart
    Matrix output;
    Slots slots;
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.columns); }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
