#include <gmock/gmock.h>

#include <algorithm>

#include "exactness/cases.h"
#include "ops/attention.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"

namespace keel::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Key;
using testing::StartsWith;

// Makes an op's kernels clear the low byte of their first result whenever `strikes` says so.
template <class Op>
auto plant(bool (*strikes)(const typename Op::Args&)) {
  return [strikes](ops::Backend& backend) {
    for (ops::Kernel<Op>& kernel : backend.kernels().of<Op>()) {
      kernel.run = [&backend, strikes, run = kernel.run](const auto& spec, const auto& args,
                                                         void* scratch) {
        run(spec, args, scratch);
        if (strikes(args)) backend.device().fill(args.output.data, std::byte{0}, 1);
      };
    }
  };
}

// Makes the host's delta rule kernels misread their segments.
auto misread(void (*edit)(std::span<ops::Segment>)) {
  return [edit](ops::Backend& backend) {
    for (ops::Kernel<ops::DeltaRule>& kernel : backend.kernels().of<ops::DeltaRule>()) {
      kernel.run = [edit, run = kernel.run](const auto& spec, auto args, void* scratch) {
        std::vector segments(args.batch.segments, args.batch.segments + args.batch.segment_count);
        edit(segments);
        args.batch.segments = segments.data();
        run(spec, args, scratch);
      };
    }
  };
}

void expect_found_in(const std::map<std::string, std::string>& differences,
                     std::initializer_list<const char*> trials) {
  for (const char* trial : trials) EXPECT_THAT(differences, Contains(Key(trial)));
}

using PlantedFault = OnTarget;

TEST_P(PlantedFault, ThatDependsOnTheRowCountIsFound) {
  subject.tamper = plant<ops::Linear>([](const auto& args) { return args.output.rows > 4; });
  expect_found_in(find_differences(subject, workload),
                  {"crowd", "chunks", "forks", "cached", "preempted"});
}

TEST_P(PlantedFault, ThatOnlyAReplayMeetsIsFound) {
  subject.tamper = plant<ops::Attention>(
      [](const auto& args) { return args.batch.decode_rows > args.batch.decode_segments; });
  EXPECT_THAT(find_differences(subject, workload),
              ElementsAre(Key("beams preempted"), Key("preempted")));
}

INSTANTIATE_TEST_SUITE_P(Small, PlantedFault,
                         testing::Values(small_case(Target::cpu, "llama"),
                                         small_case(Target::gpu, "llama")),
                         testing::PrintToStringParamName());

using PlantedHybridFault = OnTarget;

TEST_P(PlantedHybridFault, ThatDropsAcceptedDraftsIsFound) {
  subject.tamper = misread([](std::span<ops::Segment> segments) {
    for (ops::Segment& segment : segments) segment.replayed = 0;
  });
  const auto differences = find_differences(subject, workload);
  EXPECT_THAT(differences, Each(Key(StartsWith("drafts"))));
  expect_found_in(differences, {"drafts alone", "drafts cached", "drafts crowd", "drafts forks",
                                "drafts preempted", "drafts ngram", "drafts mtp"});
}

TEST_P(PlantedHybridFault, ThatKeepsRejectedDraftsIsFound) {
  subject.tamper = misread([](std::span<ops::Segment> segments) {
    for (ops::Segment& segment : segments) segment.drafts = segment.replayed = 0;
  });
  const auto differences = find_differences(subject, workload);
  EXPECT_THAT(differences, Each(Key(StartsWith("drafts"))));
  expect_found_in(differences, {"drafts alone", "drafts crowd", "drafts mtp"});
}

TEST_P(PlantedHybridFault, ThatTakesSlotsInRowOrderIsFound) {
  subject.tamper = misread([](std::span<ops::Segment> segments) {
    for (auto next = segments.begin(); next != segments.end(); ++next) {
      std::swap(next->slot,
                std::ranges::min_element(next, segments.end(), {}, &ops::Segment::slot)->slot);
    }
  });
  expect_found_in(find_differences(subject, workload), {"shuffled", "drafts crowd"});
}

TEST_P(PlantedHybridFault, ThatMeetsAPromptResumedFromItsSnapshotIsFound) {
  subject.tamper = plant<ops::DeltaRule>([](const auto& args) {
    return args.batch.decode_rows == 0 && args.batch.segments[0].first_position == 192;
  });
  expect_found_in(find_differences(subject, workload), {"cached", "drafts cached"});
}

TEST_P(PlantedHybridFault, InExpertsThatDependsOnTheRowCountIsFound) {
  subject.tamper = plant<ops::Experts>([](const auto& args) { return args.output.rows > 2; });
  expect_found_in(find_differences(subject, workload),
                  {"crowd", "chunks", "forks", "drafts alone"});
}

INSTANTIATE_TEST_SUITE_P(Small, PlantedHybridFault,
                         testing::Values(small_case(Target::cpu, "qwen3_5_moe_text")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace keel::test
