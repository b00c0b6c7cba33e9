#include "layers/scored_moe.h"

#include <random>

#include "checkpoint/stored_tensors.h"

namespace keel::layers {
namespace {

int experts_in(const Loader& load, const ScoredMoe::Spec& spec) {
  const StoredTensor* router = load.tensors().find(spec.prefix + "gate.weight");
  if (router == nullptr || router->shape.empty()) return spec.shape.experts;
  const auto stored = static_cast<std::int64_t>(router->shape[0]);
  return stored >= spec.shape.top_k && stored < spec.shape.experts ? static_cast<int>(stored)
                                                                   : spec.shape.experts;
}

std::vector<std::int32_t> draw_table(int tokens, const ops::ScoreRoute::Spec& route) {
  std::vector<std::int32_t> table;
  std::minstd_rand draw(route.experts);
  for (int token = 0; token < tokens; ++token) {
    const auto first = static_cast<int>(draw() % route.experts);
    for (int i = 0; i < route.top_k; ++i) table.push_back((first + i) % route.experts);
  }
  return table;
}

Vector load_table(Loader& load, const ScoredMoe::Spec& spec, const ops::ScoreRoute::Spec& route) {
  if (load.tensors().is_random()) return load.indices(draw_table(spec.routed_tokens, route));
  const std::string name = spec.prefix + "gate.tid2eid";
  const StoredTensor* tensor = load.tensors().find(name);
  require(tensor != nullptr, "the checkpoint has no tensor {}", name);
  load.mark_used(name);
  const std::vector listed = read_integers(*tensor, {static_cast<std::uint64_t>(spec.routed_tokens),
                                                     static_cast<std::uint64_t>(route.top_k)});
  for (const std::int64_t expert : listed) {
    if (expert < 0 || expert >= route.experts)
      fail("{} lists expert {}, but the layer has {}", label_of(*tensor), expert, route.experts);
  }
  return load.indices(std::vector<std::int32_t>(listed.begin(), listed.end()));
}

Mlp::Spec shared_expert(const ScoredMoe::Spec& spec) {
  const std::string at = spec.prefix + "shared_experts.";
  const int inner = spec.shape.shared_inner;
  return {.up = {.inputs = spec.hidden,
                 .parts = {{at + "gate_proj", inner}, {at + "up_proj", inner}},
                 .epilogue = ops::Epilogue::swiglu,
                 .limit = spec.limit},
          .down = {.inputs = inner,
                   .parts = {{at + "down_proj", spec.hidden}},
                   .epilogue = ops::Epilogue::add},
          .leaves_parts = true};
}

}  // namespace

ScoredMoe::ScoredMoe(Loader& load, const Spec& spec)
    : route_(load.select<ops::ScoreRoute>(
          {experts_in(load, spec), spec.shape.top_k, spec.scale, spec.routed_tokens > 0})),
      router_(load, {.norm = spec.norm,
                     .inputs = spec.hidden,
                     .parts = {{spec.prefix + "gate", route_.spec().experts}},
                     .stays_float = true,
                     .float_output = true}),
      bias_or_table_(route_.spec().by_token
                         ? load_table(load, spec, route_.spec())
                         : load.vector({{{spec.prefix + "gate.e_score_correction_bias",
                                          router_.outputs(), 1, TensorRole::bias}}})),
      shared_(load, shared_expert(spec)),
      experts_(load, {.prefix = spec.prefix,
                      .hidden = spec.hidden,
                      .experts = router_.outputs(),
                      .inner = spec.shape.inner,
                      .choices = spec.shape.top_k,
                      .limit = spec.limit}),
      normed_(load.rows("normed", spec.hidden, load.activation_dtype())),
      logits_(load.aligned_rows("router", router_.outputs())),
      share_(load.share()) {}

void ScoredMoe::operator()(const Step& step, Matrix input, Matrix output) const {
  const Matrix logits = logits_.top(step.batch.rows);
  router_(step, input, logits, normed_);
  route_({logits, step.batch, bias_or_table_.data(), bias_or_table_.indices(), experts_.choices()});
  share_.add(output.top(logits.rows), [&] {
    shared_(step, normed_, output);
    experts_(step, normed_, output);
  });
}

}  // namespace keel::layers
