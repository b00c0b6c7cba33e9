#include "ops/turn_heads.h"

#include <fmt/core.h>

namespace keel::ops {

std::string TurnHeads::describe(const Spec& spec) {
  std::string text;
  for (const Kind& kind : spec.kinds) {
    if (kind.heads > 0)
      text +=
          fmt::format("{}{}x{}", text.empty() ? "" : ", ", kind.heads, kind.recipe.format.name());
  }
  return text;
}

void TurnHeads::twin_row(const Spec& spec, const Args& args, int row) {
  if (args.batch.row_segments[row] == kPaddingRow) return;
  float values[HeadRecipe::kMostValues];
  for (int index = 0; index < kMostKinds; ++index) {
    const Kind& kind = spec.kinds[index];
    const Operands& own = args.kinds[index];
    const int size = kind.recipe.format.size;
    for (int head = 0; head < kind.heads; ++head) {
      for (int i = 0; i < size; ++i) values[i] = get(own.input, row, head * kind.stride + i);
      kind.recipe.apply(std::span(values).first(size), own.gain, args.angles.row<float>(row),
                        target_of(kind, own, args.batch, row, head));
    }
  }
}

}  // namespace keel::ops
