#include "ops/stream_gates.h"
#include "ops/stream_read.h"
#include "ops/stream_write.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

using ops::StreamGates;
using ops::StreamRead;
using ops::StreamWeights;
using ops::StreamWrite;

constexpr int kStreamRows = 3;
constexpr int kWeightFloats = StreamGates::kMostWeights;

const StreamWeights* random_stream_weights(Workspace& space) {
  return reinterpret_cast<const StreamWeights*>(space.floats(kStreamRows * kWeightFloats, 0, 1));
}

void check_stream_writes(Checker& checker, ops::Streams shape, bool apart, DType dtype) {
  using enum StreamWrite::Change;
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    Outcome outcome;
    for (const StreamWrite::Change change : {none, spread, add, mix}) {
      const Matrix streams = space.matrix(DType::f32, kStreamRows, shape.columns());
      const Matrix normed = space.reserve(dtype, kStreamRows, shape.columns());
      launch({streams, space.matrix(DType::f32, kStreamRows, shape.hidden), change,
              random_stream_weights(space), space.floats(shape.columns(), 2, 6),
              change == mix ? Matrix() : normed});
      outcome.add(space.get(streams));
      if (change != mix) outcome.add(space.get(normed));
    }
    return outcome;
  };
  checker.check<StreamWrite>({shape, 1e-6F, apart}, rounding_of(dtype), trial);
}

void check_stream_gates(Checker& checker, const StreamGates::Spec& spec, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const Matrix inner = space.reserve(dtype, kStreamRows, std::max(spec.rank, 1));
    StreamWeights* weights = space.put(std::vector<StreamWeights>(kStreamRows));
    launch({space.matrix(DType::f32, kStreamRows, spec.logits(), 2), space.floats(3, 0.5F, 2),
            space.floats(spec.logits(), -1, 1), inner, weights});
    Outcome outcome{space.get(reinterpret_cast<float*>(weights), kStreamRows * kWeightFloats)};
    if (spec.rank > 0) outcome.add(space.get(inner));
    return outcome;
  };
  checker.check<StreamGates>(spec, rounding_of(dtype), trial);
}

void check_stream_reads(Checker& checker, const StreamRead::Spec& spec, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const StreamRead::Args args{space.matrix(dtype, kStreamRows, spec.streams.columns()),
                                space.matrix(dtype, kStreamRows, spec.streams.columns(), 3),
                                space.reserve(dtype, kStreamRows, spec.streams.hidden),
                                random_stream_weights(space),
                                space.reserve(DType::f32, kStreamRows, spec.streams.hidden)};
    launch(args);
    Outcome outcome{space.get(args.output)};
    outcome.add(space.get(args.cleared));
    return outcome;
  };
  checker.check<StreamRead>(spec, rounding_of(dtype), trial);
}

}  // namespace

void check_streams(Checker& checker) {
  for (const DType served : kServedTypes) {
    const DType dtype = checker.activations(served);
    const ops::Streams shape = served == DType::f16 ? ops::Streams{3, 70} : ops::Streams{4, 1100};
    for (const bool apart : {true, false}) check_stream_writes(checker, shape, apart, dtype);
    check_stream_gates(checker, {shape.count, true, 300}, dtype);
    check_stream_reads(checker, {shape, true}, dtype);
  }
  check_stream_gates(checker, {4, true, 0, 20, 1e-6F}, DType::f32);
  check_stream_gates(checker, {3, false, 0, 20, 1e-6F}, DType::f32);
  check_stream_reads(checker, {{4, 1100}}, DType::f32);
}

}  // namespace keel::verify
