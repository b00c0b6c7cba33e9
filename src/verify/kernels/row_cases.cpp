#include "ops/copy_pages.h"
#include "ops/embed.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/rope_angles.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

constexpr int kWidth = 256;
constexpr int kTableRows = 128;
constexpr double kPlainRounding = rounding_of(DType::f32);

void check_norm(Checker& checker, ops::NormKind kind, DType output) {
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Norm::Args args{{space.floats(kWidth, 0.5F, 1.5F),
                                space.floats(kind == ops::NormKind::layer ? kWidth : 0, -1, 1)},
                               space.matrix(DType::f32, rows_for(lane), kWidth, 3),
                               space.reserve(output, rows_for(lane), kWidth)};
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<ops::Norm>({{kind, 1e-5F}, kWidth}, rounding_of(output), trial);
}

void check_embed(Checker& checker, const ops::Embed::Spec& spec) {
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Embed::Args args{space.weight(spec.table), space.permutations(kTableRows),
                                space.matrix(DType::f32, rows_for(lane), kWidth, 0.1F)};
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<ops::Embed>(spec, kPlainRounding, trial);
}

void check_gather(Checker& checker) {
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Gather::Args args{space.matrix(DType::f32, kTableRows, kWidth),
                                 space.permutations(kTableRows),
                                 space.reserve(DType::f32, rows_for(lane), kWidth)};
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<ops::Gather>({kWidth}, kPlainRounding, trial);
}

void check_rope_angles(Checker& checker) {
  const ops::RopeAngles::Spec spec{.pairs = 32, .magnitude = 1.25F};
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::RopeAngles::Args args{space.floats(spec.pairs, 0, 1), space.permutations(4096),
                                     space.reserve(DType::f32, rows_for(lane), 2 * spec.pairs)};
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<ops::RopeAngles>(spec, kPlainRounding, trial);
}

void check_copy_pages(Checker& checker) {
  constexpr int kPages = 4;
  constexpr std::size_t kPageBytes = kWidth * sizeof(float);
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const Matrix tables = space.matrix(DType::f32, 2 * kPages, kWidth);
    const ops::PageCopy copies[] = {{PageId{3}, PageId{0}}, {PageId{1}, PageId{2}}};
    launch({{static_cast<std::byte*>(tables.data), kPageBytes, 2, kPages * kPageBytes}, copies});
    return Outcome{space.get(tables)};
  };
  checker.check<ops::CopyPages>({}, kPlainRounding, trial);
}

}  // namespace

void check_rows(Checker& checker) {
  for (const DType served : kServedTypes) {
    check_norm(checker, ops::NormKind::rms, checker.activations(served));
    check_norm(checker, ops::NormKind::layer, checker.activations(served));
  }
  for (int format = 0; format < kWeightFormats; ++format) {
    check_embed(checker,
                {{static_cast<WeightFormat>(format), kTableRows, kWidth}, format % 2 == 1});
  }
  check_gather(checker);
  check_rope_angles(checker);
  check_copy_pages(checker);
}

}  // namespace keel::verify
