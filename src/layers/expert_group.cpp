#include "layers/expert_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace keel::layers {
namespace {

constexpr std::string_view kInnerValues = "inner values of an expert";

// Quantizers may scatter a layer's groups over its columns. An expert's gate and up projections
// share an input, and so an order. The op puts their inputs in it, and their rows go in the order
// of the down projection's columns.
void take_orders(const Loader& load, ExpertGroup& group) {
  group.up.takes_order = true;
  // The ranks' shares must be of one order, so if any cuts a group, all give it up.
  group.down.takes_order =
      group.kept.count == group.inner || load.share().keeps_runs(group.inner, kQuantGroup);
  for (std::size_t i = 0; i + 1 < group.up.parts.size(); i += 2) {
    group.up.takes_order &= std::ranges::equal(load.tensors().column_order(group.up.parts[i]),
                                               load.tensors().column_order(group.up.parts[i + 1]));
  }
}

ExpertGroup routed_experts(const Loader& load, const ExpertStacks::Spec& spec) {
  const Share& share = load.share();
  const Range own =
      share.has_whole_experts() ? share.of(spec.experts, "experts") : Range{0, spec.experts};
  ExpertGroup group{.first = own.first, .inner = spec.inner, .hidden = spec.hidden};
  if (!share.has_whole_experts()) group.keep(share.of_width(spec.inner, kInnerValues));
  const std::string prefix = spec.prefix + "experts.";
  const TensorSpec first{prefix + "0.gate_proj.weight", spec.inner, spec.hidden};
  if (load.tensors().contains(first.name) || load.tensors().trellis_shape(first)) {
    for (int i = own.first; own.holds(i); ++i) group.add(fmt::format("{}{}.", prefix, i));
  } else {
    group.add_stacked(prefix, spec.experts, own);
  }
  take_orders(load, group);
  return group;
}

// EXL3 may give each expert bits of its own.
std::vector<ExpertGroup> split_by_bits(const Loader& load, const ExpertGroup& whole) {
  if (!is_trellis(load, whole)) return {whole};
  const auto shapes_of = [&](int expert) {
    const TensorStore& tensors = load.tensors();
    return std::array{tensors.trellis_shape(whole.up.parts[2 * expert]),
                      tensors.trellis_shape(whole.up.parts[2 * expert + 1]),
                      tensors.trellis_shape(whole.down.parts[expert])};
  };
  std::vector<ExpertGroup> groups;
  for (int expert = 0; expert < whole.experts; ++expert) {
    if (expert == 0 || shapes_of(expert) != shapes_of(expert - 1)) {
      groups.push_back({.first = whole.first + expert,
                        .inner = whole.inner,
                        .hidden = whole.hidden,
                        .kept = whole.kept});
    }
    const std::string& name = whole.down.parts[expert].name;
    groups.back().add(name.substr(0, name.rfind("down_proj")));
  }
  return groups;
}

// In width and format. EXL3's bits may differ.
bool are_alike(const Loader& load, const ExpertGroup& routed, const ExpertGroup& shared) {
  const bool is_exl3 = is_trellis(load, routed);
  if (shared.inner != routed.inner || is_trellis(load, shared) != is_exl3) return false;
  const auto matches = [&](const WeightSpec& own, const WeightSpec& others) {
    return load.tensors().column_order(own.parts[0]).empty() &&
           load.format_for(own) == load.format_for(others);
  };
  return is_exl3 || (matches(shared.up, routed.up) && matches(shared.down, routed.down));
}

}  // namespace

bool is_trellis(const Loader& load, const ExpertGroup& group) {
  const auto has_shape = [&](const TensorSpec& part) {
    return load.tensors().trellis_shape(part).has_value();
  };
  const bool cuts_blocks =
      group.kept.count < group.inner && (group.kept.first | group.kept.count) % kTrellisBlock != 0;
  return !cuts_blocks && std::ranges::all_of(group.up.parts, has_shape) &&
         std::ranges::all_of(group.down.parts, has_shape);
}

// A shared expert that is like the others costs no op of its own.
std::vector<ExpertGroup> groups_of(const Loader& load, const ExpertStacks::Spec& spec) {
  ExpertGroup routed = routed_experts(load, spec);
  if (spec.shared_inner == 0) return split_by_bits(load, routed);
  const std::string prefix = spec.prefix + "shared_expert.";
  ExpertGroup shared{.first = spec.experts, .inner = spec.shared_inner, .hidden = spec.hidden};
  shared.keep(load.share().of_width(spec.shared_inner, kInnerValues));
  shared.add(prefix);
  take_orders(load, shared);
  const bool joins = !load.share().has_whole_experts() && are_alike(load, routed, shared);
  if (joins) routed.add(prefix);
  std::vector<ExpertGroup> groups = split_by_bits(load, routed);
  if (!joins) groups.push_back(std::move(shared));
  return groups;
}

}  // namespace keel::layers
