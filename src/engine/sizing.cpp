#include "engine/sizing.h"

#include <algorithm>
#include <limits>

#include "base/checked.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/units.h"
#include "ops/plan.h"

namespace keel {

int default_max_rows(const Device& device) { return device.is_host() ? 512 : 4096; }

namespace engine {
namespace {

using ops::kPageTokens;

constexpr int kHostSequences = 64;
constexpr int kGpuSequences = 256;
constexpr int kFewestLogitRows = 32;
constexpr int kMostLogitRows = 512;
constexpr int kMostRowsWithDrafts = 256;  // in a graph; drafts seldom pay in larger steps
constexpr long kAdjustmentsPerStep = 1 << 20;
constexpr int kFewestSlots = 2;  // one to write, beside the snapshot that it was copied from
// Cached prefixes stay resident, so on the host the cache would in time fill whatever it is given.
constexpr std::size_t kHostCacheBytes = 4 * kGiB;
// Graphs and lazily loaded kernels take device memory after the cache has been sized.
constexpr std::size_t kGpuHeadroom = 512 * kMiB;

int wanted_length(const DecoderInfo& model, const EngineOptions& options) {
  const int length = options.max_model_len.value_or(model.context);
  require(length >= 1, "--max-model-len must be at least 1, not {}", length);
  require(length <= model.context, "--max-model-len {} exceeds the model's context of {} tokens",
          length, model.context);
  return length;
}

bool has_slots(const DecoderInfo& model) {
  return std::ranges::count(model.states, StateKind::slot, &StateSpec::kind) > 0;
}

int prompt_alignment(const DecoderInfo& model, const ops::Plan& plan) {
  return has_slots(model) && plan.has_two_lanes() ? ops::kChunkTokens : 1;
}

// When all the others decode, the last must still find rows for a whole chunk.
int max_sequences(const DecoderInfo& model, const ops::Plan& plan, const EngineOptions& options) {
  const bool host = plan.backend().device().is_host();
  const int wanted = options.max_sequences.value_or(host ? kHostSequences : kGpuSequences);
  require(wanted >= 1, "--max-num-seqs must be at least 1, not {}", wanted);
  const int chunk = prompt_alignment(model, plan);
  require(plan.max_rows() >= chunk, "--max-num-batched-tokens must be at least {}{}, not {}", chunk,
          chunk > 1 ? " for a model with recurrent layers on this device" : "", plan.max_rows());
  return std::min(wanted, plan.max_rows() - chunk + 1);
}

int encoder_pages(const DecoderInfo& model) { return ceil_div(model.encoder_context, kPageTokens); }

// For every sequence to reach the full length.
std::size_t pages_for_all(const DecoderInfo& model, int sequences, int length) {
  return static_cast<std::size_t>(sequences) *
         (ceil_div(length, kPageTokens) + encoder_pages(model));
}

// `asked` is what the user's own --max-model-len takes, or 0.
std::size_t cache_budget(const Device& device, const EngineOptions& options, std::size_t asked) {
  const auto [total, available] = device.memory();
  if (options.cache_bytes) {
    require(*options.cache_bytes <= available,
            "--kv-cache-memory-bytes asks for {}, but {} has {} free",
            format_bytes(*options.cache_bytes), device.name(), format_bytes(available));
    return *options.cache_bytes;
  }
  if (device.is_host()) {
    return std::max(std::min(kHostCacheBytes, available / 2), std::min(asked, available));
  }
  const double share = options.gpu_memory_utilization;
  require(share > 0 && share <= 1, "--gpu-memory-utilization must be above 0 and at most 1, not {}",
          share);
  const auto allowed = static_cast<std::size_t>(share * static_cast<double>(total));
  return allowed - std::min(allowed, total - available + kGpuHeadroom);
}

// A slot for each sequence and a snapshot beside it, but pages keep half, and all that was `asked`.
int count_slots(const StateLayout& layout, std::size_t budget, std::size_t asked, int sequences) {
  if (layout.slot_bytes == 0) return 0;
  const std::size_t fit =
      std::min(budget / (layout.page_bytes > 0 ? 2 : 1) / layout.slot_bytes,
               kFewestSlots + (budget - std::min(budget, asked)) / layout.slot_bytes);
  return static_cast<int>(std::clamp<std::size_t>(fit, kFewestSlots, std::size_t{2} * sequences));
}

int most_drafts(const Decoder& decoder, const SpeculationOptions& options) {
  using enum SpeculationOptions::Method;
  if (options.method == none) return 0;
  require(options.method != mtp || decoder.drafter() != nullptr,
          "--speculative-config asks for mtp, but this model has no draft head; ngram needs none");
  const int most = has_slots(decoder.info()) ? decoder.info().max_drafts : kMaxDrafts;
  require(options.drafts >= 1 && options.drafts <= most,
          "--speculative-config asks for {} drafts, but this model can take back {}",
          options.drafts, most);
  return options.drafts;
}

}  // namespace

StepLimits size_steps(const Decoder& decoder, const ops::Plan& plan, const EngineOptions& options) {
  const DecoderInfo& model = decoder.info();
  const int sequences = max_sequences(model, plan, options);
  const int decode_rows = sequences * (1 + most_drafts(decoder, options.speculation));
  const long vocabulary = model.vocabulary;
  const long adjustments =
      std::clamp(kAdjustmentsPerStep, vocabulary, (vocabulary + kMaxDrafts) * decode_rows);
  // A graph needs the logits of all its rows at once.
  const int graph_rows = std::max(sequences, std::min(decode_rows, kMostRowsWithDrafts));
  const int logit_rows = plan.backend().device().is_host()
                             ? kFewestLogitRows
                             : std::clamp(graph_rows, kFewestLogitRows, kMostLogitRows);
  return {
      .budget = {sequences, plan.max_rows(), decode_rows + kMaxChoices,
                 static_cast<int>(adjustments), prompt_alignment(model, plan)},
      .logit_rows = std::min(logit_rows, plan.max_rows()),
      .page_entries = narrow<int>(pages_for_all(model, sequences, wanted_length(model, options)),
                                  "the pages of --max-num-seqs times --max-model-len"),
      .axes = model.wants_axes,
  };
}

CacheSize size_cache(const DecoderInfo& model, const StateLayout& layout, const ops::Plan& plan,
                     const EngineOptions& options) {
  const int sequences = max_sequences(model, plan, options);
  const int length = wanted_length(model, options);
  // A key does not cover an encoder's input, on which all later state depends.
  CacheShape shape{.window = layout.window,
                   .max_rows = plan.max_rows(),
                   .share_prompts = options.prefix_caching && !layout.has_encoder,
                   .share_generated = !plan.has_two_lanes()};
  const int needed_pages = shape.peak_pages(length) + encoder_pages(model);
  const std::size_t needed = needed_pages * layout.page_bytes + kFewestSlots * layout.slot_bytes;
  const Device& device = plan.backend().device();
  const std::size_t asked = options.max_model_len ? needed : 0;
  const std::size_t budget = cache_budget(device, options, asked);

  shape.slots = count_slots(layout, budget, asked, sequences);
  const std::size_t slot_bytes = shape.slots * layout.slot_bytes;
  std::size_t pages = pages_for_all(model, sequences, length);
  if (layout.page_bytes > 0) {
    const std::size_t fit = (budget - std::min(budget, slot_bytes)) / layout.page_bytes;
    pages = std::min(fit, options.cache_bytes ? std::numeric_limits<int>::max() : pages);
  }
  shape.pages = static_cast<int>(pages);

  const char* const remedy = options.cache_bytes || device.is_host() ? "--kv-cache-memory-bytes"
                                                                     : "--gpu-memory-utilization";
  require(slot_bytes <= budget && shape.pages > encoder_pages(model),
          "only {} of memory is left for the cache: raise {} or use a smaller model",
          format_bytes(budget), remedy);
  CacheSize size{shape, length, pages * layout.page_bytes + slot_bytes};
  if (shape.pages >= needed_pages) return size;

  size.max_model_len = (shape.pages - encoder_pages(model)) * kPageTokens;
  require(!options.max_model_len,
          "--max-model-len {} needs {} of cache, but there is {}: lower it to {} or raise {}",
          length, format_bytes(needed), format_bytes(budget), size.max_model_len, remedy);
  log::warning("the context is lowered from {} to {} tokens to fit {} of cache; raise {} for more",
               length, size.max_model_len, format_bytes(size.bytes), remedy);
  return size;
}

}  // namespace engine
}  // namespace keel
