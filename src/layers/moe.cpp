#include "layers/moe.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/checked.h"
#include "checkpoint/sources.h"

namespace keel::layers {
namespace {

// The shared expert's logit would leave later rows off the kernels' alignment.
constexpr int kLogitMultiple = 16;

// The tensors of consecutive experts. However they are stored, joining them gives one expert after
// another, and in `up` an expert's gate rows before its up rows.
struct Group {
  int first = 0;
  int experts = 0;
  int inner = 0;
  int hidden = 0;
  bool is_stacked = false;
  WeightSpec up{.sharding = Sharding::experts};
  WeightSpec down{.sharding = Sharding::experts};

  void add(const std::string& prefix) {
    up.parts.push_back({prefix + "gate_proj.weight", inner, hidden});
    up.parts.push_back({prefix + "up_proj.weight", inner, hidden});
    down.parts.push_back({prefix + "down_proj.weight", hidden, inner});
    ++experts;
  }

  void add_stacked(const std::string& prefix, int count) {
    const auto stacked = [&](const char* name, int rows, int columns) {
      return TensorSpec{.name = prefix + name,
                        .rows = checked_mul(count, rows, prefix + name),
                        .columns = columns,
                        .shape = {count, rows, columns}};
    };
    up.parts.push_back(stacked("gate_up_proj", 2 * inner, hidden));
    down.parts.push_back(stacked("down_proj", hidden, inner));
    experts += count;
    is_stacked = true;
  }
};

// Quantizers may scatter a layer's groups over its columns. An expert's gate and up projections
// share an input, and so an order. The op puts their inputs in it, and their rows go in the order
// of the down projection's columns.
void take_orders(const Loader& load, Group& group) {
  group.up.takes_order = group.down.takes_order = true;
  for (std::size_t i = 0; i + 1 < group.up.parts.size() && !group.is_stacked; i += 2) {
    group.up.takes_order &= std::ranges::equal(load.tensors().column_order(group.up.parts[i]),
                                               load.tensors().column_order(group.up.parts[i + 1]));
  }
}

// Each expert's order of `columns`, or nothing if none has one. Each has `parts` parts.
std::vector<std::int32_t> orders_of(const Loader& load, const WeightSpec& spec, int parts,
                                    int columns) {
  const auto has_order = [&](const TensorSpec& part) {
    return !load.tensors().column_order(part).empty();
  };
  if (std::ranges::none_of(spec.parts, has_order) || !is_quantized(load.format_for(spec)))
    return {};
  std::vector<std::int32_t> orders;
  for (std::size_t i = 0; i < spec.parts.size(); i += parts) {
    const std::span order = load.tensors().column_order(spec.parts[i]);
    for (int k = 0; k < columns; ++k) orders.push_back(order.empty() ? k : order[k]);
  }
  return orders;
}

// Puts each expert's gate rows and up rows in its order.
WeightSource in_inner_order(WeightSource up, const std::vector<std::int32_t>& orders, int inner) {
  if (orders.empty()) return up;
  std::vector<std::int32_t> picks(up.rows);
  for (int row = 0; row < up.rows; ++row) {
    picks[row] = row / inner * inner + orders[row / (2 * inner) * inner + row % inner];
  }
  return pick_rows(std::move(up), std::move(picks), 1);
}

Group routed_experts(const Loader& load, const Moe::Spec& spec) {
  Group group{.inner = spec.shape.inner, .hidden = spec.hidden};
  const std::string prefix = spec.prefix + "experts.";
  if (load.tensors().contains(prefix + "0.gate_proj.weight")) {
    for (int i = 0; i < spec.shape.experts; ++i) group.add(fmt::format("{}{}.", prefix, i));
  } else {
    group.add_stacked(prefix, spec.shape.experts);
  }
  take_orders(load, group);
  return group;
}

// A shared expert that is like the others costs no op of its own.
std::vector<Group> groups_of(const Loader& load, const Moe::Spec& spec) {
  Group routed = routed_experts(load, spec);
  if (spec.shape.shared_inner == 0) return {routed};
  const std::string prefix = spec.prefix + "shared_expert.";
  Group shared{.first = routed.experts, .inner = spec.shape.shared_inner, .hidden = spec.hidden};
  shared.add(prefix);
  take_orders(load, shared);
  const auto is_scattered = [&](const WeightSpec& weight) {
    return !load.tensors().column_order(weight.parts[0]).empty();
  };
  if (shared.inner != routed.inner || is_scattered(shared.up) || is_scattered(shared.down) ||
      load.format_for(shared.up) != load.format_for(routed.up) ||
      load.format_for(shared.down) != load.format_for(routed.down)) {
    return {routed, shared};
  }
  routed.add(prefix);
  return {routed};
}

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
      normed_(load.rows("normed", spec.hidden, load.activation_dtype())),
      logits_(load.rows("router", round_up(router_.outputs(), kLogitMultiple), DType::f32)
                  .slice_columns(0, router_.outputs())),
      choices_(load.rows("choices",
                         route_.spec().choices() * int{sizeof(ops::Choice) / sizeof(float)},
                         DType::f32)
                   .row<ops::Choice>(0)) {
  for (Group& group : groups_of(load, spec)) {
    const std::vector<std::int32_t> orders = orders_of(load, group.up, 2, spec.hidden);
    const ops::Experts::Spec op{.first_expert = group.first,
                                .experts = group.experts,
                                .choices = route_.spec().choices(),
                                .hidden = spec.hidden,
                                .inner = round_up(group.inner, ops::kGateRun),
                                .up_format = load.format_for(group.up),
                                .down_format = load.format_for(group.down),
                                .served = load.precision().served,
                                .reorders = !orders.empty()};
    group.up.arrange = [&](WeightSource source) {
      source = in_inner_order(std::move(source), orders_of(load, group.down, 1, group.inner),
                              group.inner);
      source = interleave_blocks(std::move(source), group.inner, ops::kGateRun);
      return pad_rows(std::move(source), 2 * op.inner, op.up().rows);
    };
    group.down.arrange = [&](const WeightSource& source) {
      return pad_rows(pad_columns(source, group.inner, op.inner), op.hidden, op.down().rows);
    };
    stacks_.push_back({&load.matrix(group.up), &load.matrix(group.down),
                       op.reorders ? load.indices(orders) : Vector(),
                       load.select<ops::Experts>(op)});
  }
}

void Moe::operator()(const Step& step, Matrix residual) const {
  residual = residual.top(step.batch.rows);
  const Matrix normed = normed_.top(residual.rows);
  const Matrix logits = logits_.top(residual.rows);
  router_(step, residual, logits, normed);
  route_({logits, step.batch.row_segments, choices_});
  for (const auto& [up, down, orders, op] : stacks_) {
    op({up->data, down->data, choices_, normed, residual, orders.indices()});
  }
}

}  // namespace keel::layers
