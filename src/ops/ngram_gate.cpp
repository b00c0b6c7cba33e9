#include "ops/ngram_gate.h"

namespace keel::ops {

void NgramGate::twin_row(const Spec& spec, const Args& args, int row) {
  const int hidden = spec.streams.hidden;
  const float* keys = args.projected.row<float>(row);
  const float* value = keys + spec.streams.columns();
  auto* streams = args.streams.row<float>(row);
  for (int first = 0; first < spec.streams.columns(); first += hidden) {
    Sums sums;
    for (int i = first; i < first + hidden; ++i) {
      sums.key_squares += keys[i] * keys[i];
      sums.stream_squares += streams[i] * streams[i];
      sums.value_squares += value[i - first] * value[i - first];
      sums.products += keys[i] * args.key_gain[i] * streams[i] * args.stream_gain[i];
    }
    const float gate = sums.gate(spec);
    const float norm = sums.norm(spec, gate);
    for (int i = first; i < first + hidden; ++i) {
      streams[i] += gate * value[i - first];
      args.normed.row<float>(row)[i] = gate * value[i - first] * norm * args.output_gain[i];
    }
  }
}

}  // namespace keel::ops
