#include "layers/attention.h"

namespace keel::layers {

Attention::Attention(Loader& load, const Spec& spec)
    : Attention(load, spec,
                {spec.query_heads, spec.kv_heads, spec.head_size, load.precision().cache}) {}

Attention::Attention(Loader& load, const Spec& spec, const ops::HeadShape& heads)
    : project_(load, spec.qkv),
      query_norm_(spec.query_norm),
      key_norm_(spec.key_norm),
      write_(load.select<ops::CacheWrite>({heads, query_norm_.spec(), spec.rope_pairs})),
      attend_(load.select<ops::Attention>(
          {spec.window > 0 ? ops::AttentionKind::windowed : ops::AttentionKind::causal, heads,
           spec.scale, spec.window, load.precision().served})),
      output_(load, spec.output),
      cache_(load.declare({spec.window > 0 ? StateKind::window : StateKind::paged,
                           heads.token_bytes(), spec.window})),
      qkv_(load.rows("qkv", project_.outputs(), load.activation_dtype())),
      attended_(load.rows("attended", output_.inputs(), load.activation_dtype())) {}

void Attention::operator()(const Step& step, Matrix residual, Matrix angles) const {
  const ops::KvPages cache{step.state(cache_).base, step.state(cache_).stride};
  const Matrix qkv = qkv_.top(step.batch.rows);
  const Matrix attended = attended_.top(step.batch.rows);
  project_(step, residual, qkv);
  write_({step.batch, qkv, angles, query_norm_.weights().gain, key_norm_.weights().gain, cache});
  attend_({step.batch, qkv.slice_columns(0, attended.columns), attended, cache});
  output_(step, attended, residual);
}

}  // namespace keel::layers
