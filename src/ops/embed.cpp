#include "ops/embed.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace keel::ops {

std::string Embed::describe(const Spec& spec) {
  return fmt::format("{}x{} {}{}", spec.table.rows, spec.table.columns, name_of(spec.table.format),
                     spec.accumulate ? " add" : "");
}

void Embed::twin(const Spec& spec, const Args& args) {
  const std::size_t stride = row_bytes(spec.table.format, spec.table.columns);
  std::vector<float> values(spec.table.columns);
  for (int row = 0; row < args.output.rows; ++row) {
    const int id = std::max(args.ids[row], 0);
    decode_row(spec.table.format, static_cast<const std::byte*>(args.table) + id * stride, values);
    auto* output = args.output.row<float>(row);
    for (int i = 0; i < spec.table.columns; ++i) {
      const float value = args.scales != nullptr ? values[i] * args.scales[row] : values[i];
      output[i] = spec.accumulate ? output[i] + value : value;
    }
  }
}

}  // namespace keel::ops
