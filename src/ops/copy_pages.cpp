#include "ops/copy_pages.h"

#include <cstring>

namespace keel::ops {

void CopyPages::twin(const Spec&, const Args& args) {
  const auto [base, page_bytes, count, stride] = args.tables;
  for (int index = 0; index < count; ++index) {
    const std::byte* table = base + index * stride;
    std::byte* target = args.to.base + index * args.to.stride;
    for (const auto [from, to] : args.copies) {
      std::memmove(target + static_cast<int>(to) * page_bytes,
                   table + static_cast<int>(from) * page_bytes, page_bytes);
    }
  }
}

}  // namespace keel::ops
