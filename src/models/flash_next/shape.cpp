#include "models/flash_next/shape.h"

#include <algorithm>

#include "models/language_model.h"

namespace keel::models {
namespace {

using namespace layers;

constexpr int kMostIndexHeads = 256;
constexpr int kLongestBlock = 256;
constexpr int kMostNgramHeads = 64;
constexpr int kLongestNgram = 16;

IndexShape read_index(const Config& text, const RopeSpec& rope) {
  if (text.size("indexer_kv_heads") != 1) text.reject("indexer_kv_heads", "but must be 1");
  const int size = read_size_up_to(text, "indexer_head_dim", kLargestHead);
  if (size % 2 != 0 || size < 2 * std::ssize(rope.frequencies))
    text.reject("indexer_head_dim", "but must be even, and hold all the values that turn");
  const int ratio = read_size_up_to(text, "indexer_compress_ratio", kLongestBlock);
  const int budget = text.size("indexer_budget");
  if (budget % ratio != 0) text.reject("indexer_budget", "which is no whole number of blocks");
  return {read_size_up_to(text, "indexer_n_heads", kMostIndexHeads), size, ratio,
          std::min(budget, round_up(rope.context, ratio)) / ratio, rope.context};
}

std::vector<int> read_ngram_layers(const Config& text, int depth) {
  std::vector<int> layers = text.indices("ple_layer_ids");
  std::ranges::sort(layers);
  layers.erase(std::ranges::unique(layers).begin(), layers.end());
  if (!layers.empty() && (layers.front() < 1 || layers.back() > depth))
    text.reject("ple_layer_ids", "but must count layers from 1");
  return layers;
}

Token read_first_end(const Config& text) {
  const char* key = "eos_token_id";
  if (!text.is_list(key)) return text.index(key);
  if (text.indices(key).empty()) text.reject(key, "but n-grams need one");
  return text.indices(key)[0];
}

NgramInjection::Spec read_ngrams(const Config& text, const LlamaBlocks& blocks,
                                 ops::Streams streams) {
  const ops::NgramRows::Spec ngrams{read_size_up_to(text, "ngram_size", kLongestNgram, 3),
                                    read_size_up_to(text, "heads_per_ngram", kMostNgramHeads, 8),
                                    read_first_end(text)};
  if (ngrams.longest < 2) text.reject("ngram_size", "but must be at least 2");
  const int columns = text.size("ple_embed_dim", blocks.hidden);
  if (columns % ngrams.all_heads() != 0)
    text.reject("ple_embed_dim", "which the heads of all n-grams do not divide");
  return {.table = {.ngrams = ngrams,
                    .columns = columns,
                    .vocabulary = blocks.tokens,
                    .least_rows = text.size("ngram_vocab_size_base", 20'000'000),
                    .seed = text.index("seed", 1234)},
          .gate = {streams, blocks.rms.epsilon},
          .taps = read_size_up_to(text, "ple_conv_kernel_size", kLongestNgram, 4)};
}

}  // namespace

FlashNextShape::FlashNextShape(const Config& config)
    : HybridShape(config, read_hybrid_experts(config, HybridLine::flash_next),
                  HybridLine::flash_next),
      streams(read_streams(config.text_model(), "hc_count", blocks.hidden)),
      mixing_rank(config.text_model().size("hc_lowrank", 320)),
      index(read_index(config.text_model(), blocks.rope)),
      ngram_layers(read_ngram_layers(config.text_model(), blocks.depth)) {
  if (!ngram_layers.empty()) ngrams = read_ngrams(config.text_model(), blocks, streams);
}

HyperConnection::Spec FlashNextShape::connection(const std::string& name, bool writes) const {
  return {.prefix = name + ".",
          .streams = streams,
          .norm_epsilon = blocks.rms.epsilon,
          .rank = mixing_rank,
          .writes = writes};
}

IndexedAttention::Spec FlashNextShape::attention(Loader& load, const std::string& layer) const {
  return {blocks.attention(load, layer), layer + "self_attn.indexer.", index};
}

Moe::Spec FlashNextShape::experts(const std::string& layer) const {
  return {layer + "mlp.", {}, blocks.hidden, blocks.variant.experts.value()};
}

std::optional<NgramInjection::Spec> FlashNextShape::injection(const std::string& layer,
                                                              int number) const {
  const auto found = std::ranges::find(ngram_layers, number + 1);
  if (found == ngram_layers.end()) return std::nullopt;
  NgramInjection::Spec spec = ngrams;
  spec.prefix = layer + "ple.";
  spec.table.prefix = spec.prefix + "ple_embedding.";
  spec.table.earlier_tables = static_cast<int>(found - ngram_layers.begin());
  return spec;
}

}  // namespace keel::models
