#include "exactness/setup.h"

#include <algorithm>
#include <optional>

#include "base/rounding.h"
#include "exactness/oracle.h"

namespace keel::test {
namespace {

SpeculationOptions speculation_of(const Subject& subject, Drafts drafts) {
  using enum SpeculationOptions::Method;
  if (drafts == Drafts::none) return {};
  return {.method = drafts == Drafts::ngram ? ngram : mtp,
          .drafts = subject.drafts,
          .shortest_match = 1,
          .backs_off = false};
}

}  // namespace

void serve(const Subject& subject, const Workload& workload, const Setup& setup,
           FunctionRef<void(const LoadedSubject&, Driver&)> body) {
  const int longest = workload.prompt_lengths.back() + 2 * workload.max_tokens;  // with its answer
  const int seats = static_cast<int>(workload.prompt_lengths.size()) + 1;
  const int widest = std::max(workload.fork_widths.back(), seats);
  const SpeculationOptions speculation = speculation_of(subject, setup.drafts);

  Subject served = subject;
  served.options.max_drafts = speculation.drafts;
  served.options.draft_head =
      subject.has_draft_head && speculation.method == SpeculationOptions::Method::mtp;
  // Beside a full step of decodes, recurrent layers may need the rows for a whole chunk.
  const int ample_rows = std::max(longest, widest + ops::kChunkTokens);
  LoadedSubject loaded(served, setup.threads, setup.max_rows > 0 ? setup.max_rows : ample_rows);
  std::optional<Oracle> oracle;
  if (setup.drafts == Drafts::oracle) {
    oracle.emplace(*loaded.decoder, loaded.plan, longest, setup.oracle);
  }

  // Slots get half of the cache at most, and are two at least.
  const engine::StateLayout layout(loaded.decoder->info().states);
  const int pages = ceil_div(longest, ops::kPageTokens) +
                    ceil_div(loaded.decoder->info().encoder_context, ops::kPageTokens);
  const std::size_t cramped = pages * layout.page_bytes + 2 * layout.slot_bytes;
  const std::size_t ample = 2 * ((seats * pages + 3 * widest) * layout.page_bytes +
                                 (widest + 2 * seats) * layout.slot_bytes);
  Driver driver(oracle ? *oracle : *loaded.decoder, loaded.plan,
                {.max_model_len = longest,
                 .max_sequences = widest,
                 .cache_bytes = setup.cramped ? cramped : ample,
                 .prefix_caching = setup.prefix_caching,
                 .graphs = setup.graphs,
                 .speculation = speculation});
  body(loaded, driver);
}

}  // namespace keel::test
