#include "ops/trellis_set.h"

#include <algorithm>

namespace keel::ops {

std::string TrellisSet::describe(const Spec& spec) {
  std::string text;
  for (const Trellis::Spec& part : spec.parts) {
    text += (text.empty() ? "" : ", ") + Trellis::describe(part);
  }
  return text;
}

void TrellisSet::twin(const Spec& spec, const Args& args) {
  for (std::size_t i = 0; i < spec.parts.size(); ++i) Trellis::twin(spec.parts[i], args.parts[i]);
}

int TrellisSet::rows_in(const Args& args, Lane lane) {
  return lane == Lane::decode ? args.decode_rows
                              : Trellis::batch_rows(args.parts[0]) - args.decode_rows;
}

TrellisSet::Args TrellisSet::only(const Args& args, Lane lane) {
  const int first = lane == Lane::decode ? 0 : args.decode_rows;
  const int rows = rows_in(args, lane);
  Args own{args.parts, lane == Lane::decode ? rows : 0};
  for (Trellis::Args& part : own.parts) {
    if (part.input.rows == 0) break;
    const int inputs = part.input.rows / Trellis::batch_rows(part);
    const int outputs = part.output.rows / Trellis::batch_rows(part);
    if (part.choices != nullptr) part.choices += std::ptrdiff_t{first} * inputs * outputs;
    part.input = part.input.slice_rows(first * inputs, rows * inputs);
    part.output = part.output.slice_rows(first * outputs, rows * outputs);
  }
  return own;
}

Kernel<TrellisSet> TrellisSet::in_turn(const Kernel<Trellis>& kernel) {
  return {kernel.name,
          [run = kernel.run](const Spec& spec, const Args& args, void* scratch) {
            for (std::size_t i = 0; i < spec.parts.size(); ++i)
              run(spec.parts[i], args.parts[i], scratch);
          },
          [objection = kernel.objection](const Spec& spec, Lane lane) {
            std::string_view found;
            for (const Trellis::Spec& part : spec.parts) {
              if (found.empty()) found = objection(part, lane);
            }
            return found;
          },
          [bytes = kernel.scratch_bytes](const Spec& spec, int max_rows) {
            std::size_t most = 0;
            for (const Trellis::Spec& part : spec.parts)
              most = std::max(most, bytes(part, max_rows));
            return most;
          }};
}

}  // namespace keel::ops
