#include "layers/expert_stacks.h"

#include <algorithm>
#include <numeric>

#include "checkpoint/sources.h"
#include "checkpoint/trellis_sources.h"
#include "layers/expert_group.h"

namespace keel::layers {
namespace {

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

std::vector<int> blocks_in(Range range) {
  std::vector<int> blocks(ceil_div(range.count, kTrellisBlock));
  std::iota(blocks.begin(), blocks.end(), range.first / kTrellisBlock);
  return blocks;
}

}  // namespace

void ExpertStacks::add_stack(Loader& load, ExpertGroup& group, const Spec& spec) {
  const std::vector<std::int32_t> orders = orders_of(load, group.up, 2, group.hidden);
  ops::Experts::Spec op{.first_expert = group.first,
                        .experts = group.experts,
                        .choices = spec.choices,
                        .hidden = group.hidden,
                        .inner = round_up(group.kept.count, ops::kGateRun),
                        .up_format = load.format_for(group.up),
                        .down_format = load.format_for(group.down),
                        .served = load.precision().served,
                        .reorders = !orders.empty(),
                        .limit = spec.limit};
  op.eight_bit_prompts = load.precision().has_eight_bit_prompts(op.up_format) &&
                         load.precision().has_eight_bit_prompts(op.down_format);
  group.up.arrange = [&](WeightSource source) {
    source =
        in_inner_order(std::move(source), orders_of(load, group.down, 1, group.inner), group.inner);
    if (group.kept.count < group.inner)
      source = keep_rows(std::move(source), {group.kept}, group.inner);
    source = interleave_blocks(std::move(source), group.kept.count, ops::kGateRun);
    return pad_rows(std::move(source), 2 * op.inner, op.up().rows);
  };
  group.down.arrange = [&](WeightSource source) {
    const auto [first, count] = group.kept;
    if (count < group.inner) source = slice_columns(source, first, count);
    return pad_rows(pad_columns(source, count, op.inner), op.hidden, op.down().rows);
  };
  stacks_.push_back({&load.matrix(group.up), &load.matrix(group.down),
                     op.reorders ? load.indices(orders) : Vector(), load.select<ops::Experts>(op)});
}

void ExpertStacks::add_trellis_stack(Loader& load, const ExpertGroup& group, const Spec& spec) {
  const int choices = spec.choices;
  // Each expert has so many of `weight`'s parts, and this takes one of them.
  const auto product = [&](const WeightSpec& weight, int parts, int part, ops::Epilogue epilogue) {
    std::vector<TrellisSource> stack;
    stack.reserve(group.experts);
    const bool is_down = &weight == &group.down;
    for (int expert = 0; expert < group.experts; ++expert) {
      TrellisSource source = load.trellis(weight.parts[expert * parts + part]);
      if (group.kept.count < group.inner) {
        const std::vector inner = blocks_in(group.kept);
        const std::vector hidden = blocks_in({0, group.hidden});
        source = pick_blocks(source, is_down ? hidden : inner, is_down ? inner : hidden);
      }
      stack.push_back(std::move(source));
    }
    return Trellis::Part{std::move(stack),
                         {.inputs = is_down ? group.kept.count : group.hidden,
                          .outputs = is_down ? group.hidden : group.kept.count,
                          .epilogue = epilogue,
                          .first_expert = group.first,
                          .experts = group.experts,
                          .choices = choices,
                          .limit = spec.limit}};
  };
  const int width = group.kept.count;
  const Matrix inner = load.rows("expert inner", choices * width, load.activation_dtype());
  trellis_stacks_.push_back({{load,
                              {product(group.up, 2, 1, ops::Epilogue::none),
                               product(group.up, 2, 0, ops::Epilogue::swiglu)}},
                             {load, {product(group.down, 1, 0, ops::Epilogue::add)}},
                             choices,
                             {inner.data, inner.dtype, inner.rows * choices, width, width}});
}

ExpertStacks::ExpertStacks(Loader& load, const Spec& spec) {
  for (ExpertGroup& group : groups_of(load, spec)) {
    is_trellis(load, group) ? add_trellis_stack(load, group, spec) : add_stack(load, group, spec);
  }
}

void ExpertStacks::operator()(const ops::Choice* choices, Matrix input, Matrix residual,
                              int decode_rows) const {
  for (const auto& [up, down, orders, op] : stacks_) {
    op({up->data, down->data, choices, input, residual, orders.indices(), decode_rows,
        op.spec().choices});
  }
  for (const auto& [up, down, picks, all_rows] : trellis_stacks_) {
    const Matrix inner = all_rows.top(input.rows * picks);
    up({}, input, inner, decode_rows, choices);
    down({}, inner, residual, decode_rows, choices);
  }
}

}  // namespace keel::layers
