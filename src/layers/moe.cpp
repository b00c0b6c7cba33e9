#include "layers/moe.h"

namespace keel::layers {
namespace {

// Rounding the router would change which experts run, so it is never quantized.
Linear::Spec router_of(const Moe::Spec& spec) {
  Linear::Spec router{.norm = spec.norm,
                      .inputs = spec.hidden,
                      .parts = {{spec.prefix + "gate", spec.shape.experts}},
                      .stays_float = true,
                      .float_output = true};
  if (spec.shape.shared_inner > 0) router.parts.push_back({spec.prefix + "shared_expert_gate", 1});
  return router;
}

}  // namespace

Moe::Moe(Loader& load, const Spec& spec)
    : router_(load, router_of(spec)),
      route_(load.select<ops::Route>({spec.shape.experts, spec.shape.top_k, spec.shape.renormalize,
                                      spec.shape.shared_inner > 0})),
      normed_(spec.norm.spec().kind == ops::NormKind::none
                  ? Matrix()
                  : load.rows("normed", spec.hidden, load.activation_dtype())),
      logits_(load.aligned_rows("router", router_.outputs())),
      experts_(load, {spec.prefix, spec.hidden, spec.shape.experts, spec.shape.inner,
                      spec.shape.shared_inner, route_.spec().choices()}),
      share_(load.share()) {}

void Moe::operator()(const Step& step, Matrix input, Matrix output) const {
  const Matrix logits = logits_.top(step.batch.rows);
  router_(step, input, logits, normed_);
  route_({logits, step.batch.row_segments, experts_.choices()});
  share_.add(output.top(logits.rows),
             [&] { experts_(step, normed_.rows > 0 ? normed_ : input, output); });
}

}  // namespace keel::layers
