#include "models/seq2seq/bart.h"

#include <algorithm>

#include "base/error.h"
#include "models/seq2seq/transformer.h"

namespace keel::models {
namespace seq2seq {
namespace {

using namespace layers;

constexpr int kTextsInPass = 64;

Variant bart_variant(const Config& config, const Loader& load) {
  // These made older files into mBART, whose norms lie elsewhere.
  for (const char* key : {"normalize_before", "add_final_layer_norm"}) {
    if (config.flag(key, false)) config.reject(key, "which is not supported");
  }
  const int positions = read_size_up_to(config, "max_position_embeddings", 1 << 20, 1024);
  return {.root = prefix_in_use(load, "model.", "encoder.embed_positions.weight"),
          .source_positions = positions,
          .target_positions = positions,
          .first_position = 2,
          .post_norm = true};
}

// The encoder and the decoder share one table, which a file may hold under any of three names.
std::string find_embedding(Loader& load, const Blocks& blocks) {
  std::vector<std::string> names{blocks.decoder.prefix + "embed_tokens.weight",
                                 blocks.encoder.prefix + "embed_tokens.weight",
                                 blocks.variant.root + "shared.weight"};
  const std::string usual = names.back();
  std::erase_if(names, [&](const std::string& name) { return !load.tensors().contains(name); });
  const auto table = [&](const std::string& name) -> TensorSpec {
    return {name, blocks.tokens, blocks.hidden, TensorRole::vocabulary};
  };
  for (std::size_t i = 1; i < names.size(); ++i) {
    require(load.is_copy(table(names[i]), table(names[0])),
            "{} differs from {}, but only a shared embedding is supported", names[i], names[0]);
  }
  return names.empty() ? usual : names[0];
}

Vocabulary::Spec biased_vocabulary(Loader& load, const Blocks& blocks) {
  Vocabulary::Spec spec = blocks.vocabulary(load, find_embedding(load, blocks), "lm_head.weight");
  if (load.tensors().contains("final_logits_bias")) spec.bias = "final_logits_bias";
  return spec;
}

class Bart final : public Transformer {
 public:
  Bart(Loader& load, const Blocks& blocks)
      : Transformer(load, blocks, biased_vocabulary(load, blocks),
                    {std::max(blocks.encoder.positions, load.max_rows()), kTextsInPass}),
        tokens_(load.array<Token>("source tokens", pass().positions)) {}

 private:
  void check(const Source& source) const override {
    if (source.positions < 1 || source.positions > info().encoder_context) {
      refuse("prompt", "the prompt has {} tokens, but the encoder takes 1 to {}", source.positions,
             info().encoder_context);
    }
    const auto is_known = [&](Token token) { return token >= 0 && token < info().vocabulary; };
    if (!source.content || source.content->size() != sizeof(Token) * source.positions ||
        !std::all_of(text_of(source), text_of(source) + source.positions, is_known)) {
      refuse("prompt", "the encoder takes token ids from 0 to {}", info().vocabulary - 1);
    }
  }

  void embed_sources(std::span<const Target> targets, const FlatBatch& batch) const override {
    Token* next = tokens_;
    for (const Target& target : targets) {
      device().upload(next, text_of(*target.source), sizeof(Token) * target.source->positions);
      next += target.source->positions;
    }
    for (const Slab& slab : batch.slabs) {
      vocabulary().embed(tokens_ + slab.first, slab.of(batch.residual));
    }
  }

  static const Token* text_of(const Source& source) {
    return reinterpret_cast<const Token*>(source.content->data());
  }

  Token* tokens_;
};

}  // namespace
}  // namespace seq2seq

std::unique_ptr<LanguageModel> build_bart(const Config& config, layers::Loader& load) {
  const seq2seq::Blocks blocks(config, load, seq2seq::bart_variant(config, load));
  return std::make_unique<seq2seq::Bart>(load, blocks);
}

}  // namespace keel::models
