#include "models/seq2seq/blocks.h"

#include <fmt/core.h>

#include <cmath>

#include "checkpoint/sources.h"
#include "models/language_model.h"

namespace keel::models::seq2seq {
namespace {

using namespace layers;

// Each block of a layer has a norm, under these names.
const std::vector<std::string> kEncoderNorms{"self_attn_layer_norm", "final_layer_norm"};
const std::vector<std::string> kDecoderNorms{"self_attn_layer_norm", "encoder_attn_layer_norm",
                                             "final_layer_norm"};

Side read_side(const Config& config, const Loader& load, const Variant& variant,
               const std::string& name, int positions, const std::vector<std::string>& norms) {
  Side side{.prefix = variant.root + name + ".",
            .layers = read_layer_count(config, name + "_layers"),
            .heads = config.size(name + "_attention_heads"),
            .inner = config.size(name + "_ffn_dim"),
            .positions = positions};
  const int hidden = config.size("d_model");
  if (hidden % side.heads != 0 || hidden / side.heads > kLargestHead) {
    config.reject(
        name + "_attention_heads",
        fmt::format("which does not divide d_model into heads of up to {}", kLargestHead));
  }
  if (load.tensors().contains(side.layer(side.layers) + "fc1.weight")) {
    config.reject(name + "_layers", "but the checkpoint has more");
  }
  if (variant.post_norm) side.norms.push_back(side.prefix + "layernorm_embedding");
  for (int index = 0; index < side.layers; ++index) {
    for (const std::string& norm : norms) side.norms.push_back(side.layer(index) + norm);
  }
  if (!variant.post_norm) side.norms.push_back(side.prefix + "layer_norm");
  return side;
}

float scale_for(int head_size) { return static_cast<float>(1 / std::sqrt(head_size)); }

}  // namespace

std::string Side::layer(int index) const { return fmt::format("{}layers.{}.", prefix, index); }

Blocks::Blocks(const Config& config, const Loader& load, Variant differences)
    : variant(std::move(differences)),
      tokens(config.size("vocab_size")),
      hidden(read_size_up_to(config, "d_model", 1 << 16)),
      tied(config.flag("tie_word_embeddings", true)),
      activation(read_gelu(config, "activation_function")),
      encoder(read_side(config, load, variant, "encoder", variant.source_positions, kEncoderNorms)),
      decoder(
          read_side(config, load, variant, "decoder", variant.target_positions, kDecoderNorms)) {
  if (config.flag("scale_embedding", false)) {
    config.reject("scale_embedding", "which is not supported");
  }
}

const Weight& Blocks::positions(Loader& load, const Side& side) const {
  const int skipped = variant.first_position;
  return load.matrix({.parts = {{.name = side.prefix + "embed_positions.weight",
                                 .rows = skipped + side.positions,
                                 .columns = hidden,
                                 .stays_float = true}},
                      .arrange = [&](WeightSource table) {
                        return slice_rows(std::move(table), skipped, side.positions);
                      }});
}

Norm Blocks::last_norm(Loader& load, const Side& side) const {
  return norm(load, side.norms.back());
}

EncoderLayer::Spec Blocks::encoder_layer(Loader& load, int index) const {
  const std::string at = encoder.layer(index);
  const auto norms = encoder.norms.begin() + index * std::ssize(kEncoderNorms);
  const int head_size = hidden / encoder.heads;
  return {.qkv = opening(norm(load, norms[0]), queries_keys_values(at + "self_attn")),
          .output = closing(at + "self_attn.out_proj", hidden),
          .up = opening(norm(load, norms[1]), {{at + "fc1", encoder.inner}}, activation),
          .down = closing(at + "fc2", encoder.inner),
          .heads = {encoder.heads, encoder.heads, head_size, load.precision().served},
          .scale = scale_for(head_size)};
}

Attention::Spec Blocks::self_attention(Loader& load, int index) const {
  const std::string at = decoder.layer(index) + "self_attn";
  const Norm before = norm(load, decoder.norms[index * kDecoderNorms.size()]);
  return {.qkv = opening(before, queries_keys_values(at)),
          .query_heads = decoder.heads,
          .kv_heads = decoder.heads,
          .head_size = hidden / decoder.heads,
          .scale = scale_for(hidden / decoder.heads),
          .output = closing(at + ".out_proj", hidden)};
}

CrossAttention::Spec Blocks::cross_attention(Loader& load, int index) const {
  const std::string at = decoder.layer(index) + "encoder_attn";
  const Norm before = norm(load, decoder.norms[index * kDecoderNorms.size() + 1]);
  const std::vector<Part> parts = queries_keys_values(at);
  CrossAttention::Spec spec{
      .query = opening(before, {parts[0]}),
      .keys_and_values = {.inputs = hidden, .parts = {parts[1], parts[2]}, .bias = true},
      .output = closing(at + ".out_proj", hidden),
      .heads = decoder.heads,
      .head_size = hidden / decoder.heads,
      .scale = scale_for(hidden / decoder.heads),
      .source_positions = encoder.positions};
  int place = 0;
  for (const auto& [layer, head] : load.features().alignment_heads) {
    if (layer == index) spec.aligned.push_back({head, place});
    ++place;
  }
  return spec;
}

Mlp::Spec Blocks::mlp(Loader& load, int index) const {
  const std::string at = decoder.layer(index);
  const Norm before = norm(load, decoder.norms[index * kDecoderNorms.size() + 2]);
  return {.up = opening(before, {{at + "fc1", decoder.inner}}, activation),
          .down = closing(at + "fc2", decoder.inner)};
}

Vocabulary::Spec Blocks::vocabulary(Loader& load, std::string embedding, std::string head) const {
  return {.embedding = std::move(embedding),
          .head = std::move(head),
          .tied = tied,
          .size = tokens,
          .hidden = hidden,
          .final_norm = last_norm(load, decoder)};
}

Norm Blocks::norm(Loader& load, const std::string& name) const {
  return {load, name, {ops::NormKind::layer, 1e-5F}, hidden};
}

Linear::Spec Blocks::opening(const Norm& norm, std::vector<Part> parts,
                             ops::Epilogue epilogue) const {
  return {.norm = norm,
          .keeps_norm = variant.post_norm,
          .inputs = hidden,
          .parts = std::move(parts),
          .bias = true,
          .epilogue = epilogue};
}

Linear::Spec Blocks::closing(const std::string& name, int inputs) const {
  return {
      .inputs = inputs, .parts = {{name, hidden}}, .bias = true, .epilogue = ops::Epilogue::add};
}

std::vector<Linear::Part> Blocks::queries_keys_values(const std::string& attention) const {
  return {{attention + ".q_proj", hidden},
          {.name = attention + ".k_proj", .outputs = hidden, .unbiased = !variant.key_bias},
          {attention + ".v_proj", hidden}};
}

}  // namespace keel::models::seq2seq
