#include "ops/ngram_rows.h"

#include <fmt/core.h>

namespace keel::ops {

std::string NgramRows::describe(const Spec& spec) {
  return fmt::format("{} heads up to {} tokens", spec.all_heads(), spec.longest);
}

void NgramRows::twin_row(const Spec& spec, const Args& args, int row) {
  for (int head = 0; head < spec.all_heads(); ++head)
    args.table_rows[row * spec.all_heads() + head] = row_of(spec, args, row, head);
}

}  // namespace keel::ops
