// A kernel that masks cross-attention as it would self-attention is right for one query row, and
// wrong for several. So greedy decoding runs a row at a time here, and the beam its prompt whole.

#include <gmock/gmock.h>

#include <set>

#include "exactness/cases.h"
#include "exactness/samples.h"
#include "exactness/setup.h"
#include "ops/attention.h"

namespace keel::test {
namespace {

using ops::Attention;
using ops::AttentionKind;

// Lets only the named kernel serve cross-attention, in the lanes where it has no objection.
void prefer(ops::Backend& backend, const std::string& name) {
  std::vector<ops::Kernel<Attention>>& kernels = backend.kernels().of<Attention>();
  const auto chosen = std::ranges::find(kernels, name, &ops::Kernel<Attention>::name);
  for (ops::Kernel<Attention>& other : std::span(kernels.begin(), chosen)) {
    other.objection = [own = other.objection, preferred = chosen->objection](
                          const Attention::Spec& spec, ops::Lane lane) -> std::string_view {
      const bool yields = spec.kind == AttentionKind::cross && preferred(spec, lane).empty();
      return yields ? "is not the one under test" : own(spec, lane);
    };
  }
}

class CrossAttention : public OnTarget {
 protected:
  // Its tokens, and the bits of their logprobs.
  std::vector<std::int32_t> answer(bool one_beam) {
    std::vector<std::int32_t> words;
    serve(subject, workload, {.max_rows = one_beam ? 0 : 1},
          [&](const LoadedSubject& loaded, Driver& driver) {
            Request request = make_request(subject, workload, loaded.decoder->info(), 2);
            request.sampling = {.temperature = 0};
            request.logprobs = 0;
            if (one_beam) request.beams.emplace();
            const Transcript::Choice& choice = driver.run(request).transcript.choices.at(0);
            for (std::size_t i = 0; i < choice.tokens.size(); ++i) {
              words.insert(words.end(), {choice.tokens[i], choice.logprobs.at(2 * i)});
            }
            for (const ops::Plan::Entry& entry : loaded.plan.entries()) {
              if (entry.op != Attention::kName || !entry.spec.starts_with("cross")) continue;
              used.insert({entry.prompt_kernel, entry.decode_kernel});
            }
          });
    return words;
  }

  std::set<std::string> used;
};

TEST_P(CrossAttention, GivesOneBeamTheGreedyAnswerOnEveryKernel) {
  const Attention::Spec usual{AttentionKind::cross, {1, 1, 64, DType::f16}, .125F, 0, DType::f16};
  ThreadPool pool(1);
  const auto backend = open_target(subject.target, pool);
  for (const ops::Kernel<Attention>& kernel : backend->kernels().of<Attention>()) {
    if (!kernel.objection(usual, ops::Lane::prompt).empty() &&
        !kernel.objection(usual, ops::Lane::decode).empty()) {
      continue;
    }
    SCOPED_TRACE(kernel.name);
    subject.tamper = [&](ops::Backend& tampered) { prefer(tampered, kernel.name); };
    used.clear();
    EXPECT_EQ(answer(/*one_beam=*/true), answer(/*one_beam=*/false));
    EXPECT_THAT(used, testing::Contains(kernel.name));
  }
  EXPECT_THAT(used, testing::ElementsAre("portable"));
}

INSTANTIATE_TEST_SUITE_P(Whisper, CrossAttention,
                         testing::ValuesIn(one_with_a_source_for_each_target()),
                         testing::PrintToStringParamName());

using PlantedCrossAttentionFault = CrossAttention;

// As under a causal mask, the first of several rows does not see the source's last positions.
TEST_P(PlantedCrossAttentionFault, ThatOnlySeveralRowsMeetIsFound) {
  subject.tamper = [](ops::Backend& backend) {
    for (ops::Kernel<Attention>& kernel : backend.kernels().of<Attention>()) {
      kernel.run = [run = kernel.run](const auto& spec, auto args, void* scratch) {
        std::vector segments(args.batch.segments, args.batch.segments + args.batch.segment_count);
        for (ops::Segment& segment : segments) segment.encoder.tokens -= segment.rows - 1;
        args.batch.segments = segments.data();
        run(spec, args, scratch);
      };
    }
  };
  EXPECT_NE(answer(/*one_beam=*/true), answer(/*one_beam=*/false));
}

INSTANTIATE_TEST_SUITE_P(Whisper, PlantedCrossAttentionFault,
                         testing::Values(one_with_a_source_for_each_target().front()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace keel::test
