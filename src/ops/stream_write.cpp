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
  const int width = spec.norms_apart ? hidden : count * hidden;
  for (int first = 0; first < count * hidden && args.normed.rows > 0; first += width) {
    double squares = 0;
    for (int i = first; i < first + width; ++i) squares += double{streams[i]} * streams[i];
    const auto scale = static_cast<float>(1 / std::sqrt(squares / width + spec.epsilon));
    for (int i = first; i < first + width; ++i) {
      const float gain = spec.norms_apart ? args.gain[i] / static_cast<float>(count) : 1;
      set(args.normed, row, i, streams[i] * scale * gain);
    }
  }
}

}  // namespace keel::ops
