#pragma once

#include <cmath>

#include "ops/streams.h"

namespace keel::ops {

// Makes a row's StreamWeights of a projection of its streams, in one of two ways.
//   With a rank, so many logits become `inner` through silu, and the next the weights for writing.
//   Without, they are for reading, writing and mixing, each kind scaled and then biased. The mix is
//   a softmax by rows that Sinkhorn's rounds bring near to sums of 1 both ways.
struct StreamGates : ByRows<StreamGates> {
  static constexpr std::string_view kName = "stream_gates";

  struct Spec {
    int streams = 0;
    bool writes = false;  // otherwise it is for the output head, and has only the first logits
    int rank = 0;
    int rounds = 0;
    float epsilon = 0;

    int logits() const {
      if (rank > 0) return rank + (writes ? streams : 0);
      return streams * (writes ? 2 + streams : 1);
    }
  };

  struct Args {
    Matrix logits;  // fp32
    const float* scales;
    const float* bias;
    Matrix inner;  // in the activation type
    StreamWeights* weights;

    int rows() const { return logits.rows; }
  };

  KEEL_HOST_DEVICE static StreamWeights weigh(const Spec& spec, const Args& args, int row) {
    const float* logits = args.logits.row<float>(row) + spec.rank;
    const auto logit = [&](int kind, int i) {
      const int at = kind * spec.streams + i;
      return spec.rank > 0 ? logits[i] : fmaf(logits[at], args.scales[kind], args.bias[at]);
    };
    StreamWeights weights{};
    for_streams(spec, [&](int s) {
      if (spec.rank == 0) weights.read[s] = 1 / (1 + expf(-logit(0, s))) + spec.epsilon;
      if (spec.writes) weights.write[s] = 2 / (1 + expf(-logit(1, s)));
    });
    if (spec.rank > 0 || !spec.writes) return weights;
    for_streams(spec, [&](int from) {
      float* own = weights.mix[from];
      float largest = -INFINITY;
      float total = 0;
      for_streams(spec, [&](int to) {
        largest = fmaxf(largest, own[to] = logit(2, from * spec.streams + to));
      });
      for_streams(spec, [&](int to) { total += own[to] = expf(own[to] - largest); });
      for_streams(spec, [&](int to) { own[to] = own[to] / total + spec.epsilon; });
    });
    for (int round = 0; round < spec.rounds; ++round) {
      if (round > 0) divide_by_sums<true>(spec, weights);
      divide_by_sums<false>(spec, weights);
    }
    return weights;
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);

 private:
  // With constant numbers, so that a GPU keeps the weights in registers.
  template <class Body>
  KEEL_HOST_DEVICE static void for_streams(const Spec& spec, const Body& body) {
    static_assert(Streams::kMost == 4);
    body(0);
    if (spec.streams > 1) body(1);
    if (spec.streams > 2) body(2);
    if (spec.streams > 3) body(3);
  }

  template <bool kOfRows>
  KEEL_HOST_DEVICE static void divide_by_sums(const Spec& spec, StreamWeights& weights) {
    for_streams(spec, [&](int line) {
      const auto at = [&](int i) -> float& {
        return kOfRows ? weights.mix[line][i] : weights.mix[i][line];
      };
      const float factor = 1 / ((at(0) + at(1)) + (at(2) + at(3)) + spec.epsilon);
      for_streams(spec, [&](int i) { at(i) *= factor; });
    });
  }
};

}  // namespace keel::ops
