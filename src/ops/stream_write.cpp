#include "ops/stream_write.h"

#include <cmath>

namespace keel::ops {

void StreamWrite::twin_row(const Spec& spec, const Args& args, int row) {
  const auto [count, hidden] = spec.streams;
  auto* streams = args.streams.row<float>(row);
  for (int i = 0; i < hidden && args.change != Change::none; ++i) {
    float before[Streams::kMost] = {};
    for (int s = 0; s < count; ++s) before[s] = streams[s * hidden + i];
    for (int s = 0; s < count; ++s) {
      float value = args.change == Change::spread ? before[0]
                    : args.change == Change::add  ? before[s]
                                                  : 0;
      for (int from = 0; from < count && args.change == Change::mix; ++from)
        value += args.weights[row].mix[from][s] * before[from];
      if (args.change != Change::spread)
        value += args.weights[row].write[s] * args.block.row<float>(row)[i];
      streams[s * hidden + i] = value;
    }
  }
  for (int first = 0; first < count * hidden && args.normed.rows > 0; first += hidden) {
    double squares = 0;
    for (int i = first; i < first + hidden; ++i) squares += double{streams[i]} * streams[i];
    const auto scale = static_cast<float>(1 / std::sqrt(squares / hidden + spec.epsilon) / count);
    for (int i = first; i < first + hidden; ++i)
      set(args.normed, row, i, streams[i] * scale * args.gain[i]);
  }
}

}  // namespace keel::ops
