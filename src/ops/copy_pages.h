#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/ids.h"

namespace keel::ops {

struct PageCopy {
  PageId from;
  PageId to;
};

// Copies whole pages, one after another, in each of several equal tables. Beams copy some at every
// step, and a GPU has a table for each layer, which would be too many transfers.
struct CopyPages {
  static constexpr std::string_view kName = "copy_pages";

  struct Spec {};

  struct Tables {
    std::byte* base = nullptr;
    std::size_t page_bytes = 0;  // a multiple of 16
    int count = 0;
    std::size_t stride = 0;  // from one table to the next
  };

  struct Args {
    Tables tables;
    std::span<const PageCopy> copies;  // in host memory, and read before the call returns
    // Where the copies go: tables of the same number and page size. Either may be staging memory.
    Tables to = tables;
  };

  static std::string describe(const Spec&) { return "any"; }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
