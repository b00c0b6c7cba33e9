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
  static constexpr int kMostWeights = sizeof(StreamWeights) / sizeof(float);

  struct Spec {
    int streams = 0;
    bool writes = false;  // otherwise it is for the output head, and has only the first logits
    int rank = 0;
    int rounds = 0;
    float epsilon = 0;

    KEEL_HOST_DEVICE int logits() const {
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

  // Of those that are for the weights.
  KEEL_HOST_DEVICE static float logit_of(const Spec& spec, const Args& args, int row, int i) {
    const float logit = args.logits.row<float>(row)[spec.rank + i];
    if (spec.rank > 0) return logit;
    return fmaf(logit, args.scales[i < 2 * spec.streams ? i / spec.streams : 2], args.bias[i]);
  }

  template <class Inverse>
  KEEL_HOST_DEVICE static StreamWeights weigh(const Spec& spec, const float* logits,
                                              Inverse inverse) {
    const float* for_writing = logits + (spec.rank > 0 ? 0 : spec.streams);
    StreamWeights weights{};
    for_streams(spec.streams, [&](int s) {
      if (spec.rank == 0) weights.read[s] = inverse(1 + expf(-logits[s])) + spec.epsilon;
      if (spec.writes) weights.write[s] = 2 * inverse(1 + expf(-for_writing[s]));
    });
    if (spec.rank > 0 || !spec.writes) return weights;
    for_streams(spec.streams, [&](int from) {
      float* own = weights.mix[from];
      float largest = -INFINITY;
      float total = 0;
      for_streams(spec.streams, [&](int to) {
        largest = fmaxf(largest, own[to] = logits[(2 + from) * spec.streams + to]);
      });
      for_streams(spec.streams, [&](int to) { total += own[to] = expf(own[to] - largest); });
      for_streams(spec.streams, [&](int to) { own[to] = own[to] * inverse(total) + spec.epsilon; });
    });
    for (int round = 0; round < spec.rounds; ++round) {
      if (round > 0) divide_by_sums<true>(spec, weights, inverse);
      divide_by_sums<false>(spec, weights, inverse);
    }
    return weights;
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);

 private:
  // With constant numbers, so that a GPU keeps the weights in registers.
  template <class Body>
  KEEL_HOST_DEVICE static void for_streams(int count, const Body& body) {
    static_assert(Streams::kMost == 4);
    body(0);
    if (count > 1) body(1);
    if (count > 2) body(2);
    if (count > 3) body(3);
  }

  // Zeros stay, so this needs no branches.
  template <bool kOfRows, class Inverse>
  KEEL_HOST_DEVICE static void divide_by_sums(const Spec& spec, StreamWeights& weights,
                                              Inverse inverse) {
    for_streams(Streams::kMost, [&](int line) {
      const auto at = [&](int i) -> float& {
        return kOfRows ? weights.mix[line][i] : weights.mix[i][line];
      };
      const float factor = inverse((at(0) + at(1)) + (at(2) + at(3)) + spec.epsilon);
      for_streams(Streams::kMost, [&](int i) { at(i) *= factor; });
    });
  }
};

}  // namespace keel::ops
