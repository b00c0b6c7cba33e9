#include "models/cosyvoice/transformer.h"

#include <cmath>

#include "base/rounding.h"
#include "models/cosyvoice/shape.h"
#include "models/speaking/parts.h"

namespace keel::models::cosyvoice {
namespace {

using layers::Linear;

constexpr int kWaves = 256;
const std::string kFlowBlocks = kEstimator + "transformer_blocks.";

std::vector<float> waves_of(std::span<const float> times) {
  std::vector<float> waves;
  for (const float time : times) {
    for (int i = 0; i < kWaves; ++i) {
      const double angle = 1000 * time * std::pow(10'000, -(i % (kWaves / 2)) / (kWaves / 2.0 - 1));
      waves.push_back(static_cast<float>(i < kWaves / 2 ? std::sin(angle) : std::cos(angle)));
    }
  }
  return waves;
}

Linear::Spec in_fp32(int inputs, std::vector<Linear::Part> parts) {
  return {.inputs = inputs,
          .parts = std::move(parts),
          .bias = true,
          .stays_float = true,
          .float_output = true};
}

// Six modulations for each block, and a scale and a shift for the end.
std::vector<Linear::Part> modulations_of(int hidden, int depth) {
  std::vector<Linear::Part> parts(depth + 1, {kEstimator + "norm_out.linear", 2 * hidden});
  for (int index = 0; index < depth; ++index)
    parts[index] = {fmt::format("{}{}.attn_norm.linear", kFlowBlocks, index), 6 * hidden};
  return parts;
}

Matrix activation_rows(layers::Loader& load, const std::string& name, int rows, int columns) {
  const DType dtype = load.activation_dtype();
  return {load.array<std::byte>(name, rows, size_of(dtype) * columns), dtype, rows, columns,
          columns};
}

}  // namespace

FlowTransformer::FlowTransformer(layers::Loader& load, int hidden, int max_rows,
                                 std::span<const float> times)
    : device_(load.device()),
      hidden_(hidden),
      depth_(count_layers(load, kFlowBlocks, ".attn.to_q.weight", 22)),
      waves_(waves_of(times)),
      time_up_(load, in_fp32(kWaves, {{kEstimator + "time_embed.time_mlp.0", hidden}})),
      time_down_(load, in_fp32(hidden, {{kEstimator + "time_embed.time_mlp.2", hidden}})),
      tabulate_(load, in_fp32(hidden, modulations_of(hidden, depth_))),
      leave_(load, in_fp32(hidden, {{kEstimator + "proj_out", kMelBins}})),
      rope_(load, layers::plain_rope(10'000, kHeadSize), "flow rope"),
      heads_{plan_heads(load, 0, 1, max_rows),
             plan_heads(load, 1, hidden / kHeadSize - 1, max_rows)},
      activate_(load.select<ops::Activate>({})),
      modulate_(load.select<ops::Modulate>({hidden, 1e-6F})),
      port_(load, {"flow", max_rows, max_rows / ops::kPageTokens, max_rows / ops::kPageTokens}),
      steps_(load.array<std::int32_t>("flow steps", max_rows)),
      table_(speaking::rows_for(load, "flow table", static_cast<int>(times.size()),
                                tabulate_.outputs())),
      passing_(activation_rows(load, "flow passing", max_rows, hidden)),
      projected_(activation_rows(load, "flow heads", max_rows, 3 * hidden)),
      angles_(speaking::rows_for(load, "flow angles", max_rows, kHeadSize)),
      attended_(load.rows("attended", hidden, load.activation_dtype())) {
  for (int index = 0; index < depth_; ++index) blocks_.push_back(read_block(load, index));
  inner_ = load.rows("mlp", blocks_[0].up.outputs(), load.activation_dtype());
}

auto FlowTransformer::read_block(layers::Loader& load, int index) const -> Block {
  const std::string at = fmt::format("{}{}.", kFlowBlocks, index);
  const int inner = read_axis(load, kFlowBlocks + "0.ff.ff.0.0.weight", 0, 2048);
  const auto linear = [&](const char* name, int inputs, int outputs,
                          ops::Epilogue epilogue = ops::Epilogue::none) {
    return Linear(
        load,
        {.inputs = inputs, .parts = {{at + name, outputs}}, .bias = true, .epilogue = epilogue});
  };
  Linear::Spec qkv{.inputs = hidden_, .bias = true};
  for (const char* name : {"attn.to_q", "attn.to_k"})
    qkv.parts.push_back({at + name, hidden_, false, layers::pairs_apart(1, kHeadSize)});
  qkv.parts.push_back({at + "attn.to_v", hidden_, false, {heads_[0].columns}});
  for (const char* name : {"attn.to_q", "attn.to_k", "attn.to_v"})
    qkv.parts.push_back({at + name, hidden_, false, {heads_[1].columns}});
  return {{load, qkv},
          linear("attn.to_out.0", hidden_, hidden_),
          linear("ff.ff.0.0", hidden_, inner, ops::Epilogue::gelu_tanh),
          linear("ff.ff.2", inner, hidden_)};
}

auto FlowTransformer::plan_heads(layers::Loader& load, int first, int count, int max_rows) const
    -> Heads {
  const ops::HeadShape shape{count, count, kHeadSize, load.precision().cache};
  return {
      load.select<ops::CacheWrite>({.heads = shape, .rope_pairs = first == 0 ? kHeadSize / 2 : 0}),
      load.select<ops::Attention>({.kind = ops::AttentionKind::full,
                                   .heads = shape,
                                   .scale = static_cast<float>(1 / std::sqrt(kHeadSize)),
                                   .served = load.precision().served}),
      {load.array<std::byte>(fmt::format("flow pages {}", first), max_rows, shape.token_bytes()),
       shape.token_bytes() * ops::kPageTokens},
      Range{first, count}.times(kHeadSize)};
}

// The times are always the same, so this runs once. The large buffers are free meanwhile.
void FlowTransformer::fill_table() {
  const Step step{{.rows = table_.rows}};
  const Matrix waves{angles_.data, DType::f32, table_.rows, kWaves, kWaves};
  const Matrix inner{passing_.data, DType::f32, table_.rows, hidden_, hidden_};
  const Matrix embedded{projected_.data, DType::f32, table_.rows, hidden_, hidden_};
  layers::upload(device_, waves.row<float>(0), waves_);
  time_up_(step, waves, inner);
  activate_({ops::Activate::Function::silu, inner, inner});
  time_down_(step, inner, embedded);
  activate_({ops::Activate::Function::silu, embedded, embedded});
  tabulate_(step, embedded, table_);
  device_.synchronize();
  waves_.clear();
}

// To attention, each chunk is a prompt of its own, which lists the pages up to its end.
std::vector<layers::Slab> FlowTransformer::lay_out(std::span<const Sequence> sequences) const {
  constexpr int kChunkRows = kChunkTokens * kMelsForToken;
  std::vector<layers::SlabPort::Run> runs;
  std::vector<PageId> pages;
  std::vector<std::int32_t> steps;
  for (const auto& [rows, step] : sequences) {
    for (int first = 0; first < rows; first += kChunkRows) {
      const int end = std::min(first + kChunkRows, rows);
      runs.push_back({{first, end - first}, {static_cast<int>(pages.size()), end}});
    }
    for (int page = 0; page < ceil_div(rows, ops::kPageTokens); ++page)
      pages.push_back(static_cast<PageId>(pages.size()));
    steps.resize(steps.size() + rows, step);
  }
  layers::upload(device_, steps_, steps);
  return port_.send(runs, pages);
}

// Before the first block there is nothing to gate.
Matrix FlowTransformer::part_of(int block, Modulation part) const {
  return block < 0 ? Matrix()
                   : table_.slice_columns((block * modulations + part) * hidden_, hidden_);
}

void FlowTransformer::modulate(const layers::Slab& slab, Matrix residual, Matrix gates,
                               Matrix scales, Matrix shifts) const {
  modulate_({slab.of(residual), slab.of(passing_), steps_ + slab.first, gates, scales, shifts});
}

void FlowTransformer::run_block(int index, std::span<const layers::Slab> slabs,
                                Matrix residual) const {
  const Block& block = blocks_[index];
  const auto projected_for = [&](const layers::Slab& slab, const Heads& heads, int parts) {
    return slab.of(projected_).slice_columns(3 * heads.columns.first, parts * heads.columns.count);
  };
  for (const layers::Slab& slab : slabs) {
    modulate(slab, residual, part_of(index - 1, mlp_gate), part_of(index, scale),
             part_of(index, shift));
    block.qkv(slab.step, slab.of(passing_), slab.of(projected_));
    for (const Heads& heads : heads_) {
      heads.write({.batch = slab.step.batch,
                   .qkv = projected_for(slab, heads, 3),
                   .angles = slab.of(angles_),
                   .cache = heads.cache});
    }
  }
  for (const layers::Slab& slab : slabs) {
    const Matrix attended = attended_.top(slab.step.batch.rows);
    for (const Heads& heads : heads_) {
      heads.attend({slab.step.batch, projected_for(slab, heads, 1),
                    attended.slice_columns(heads.columns.first, heads.columns.count), heads.cache});
    }
    block.output(slab.step, attended, slab.of(passing_));
    modulate(slab, residual, part_of(index, gate), part_of(index, mlp_scale),
             part_of(index, mlp_shift));
    block.up(slab.step, slab.of(passing_), inner_);
    block.down(slab.step, inner_, slab.of(passing_));
  }
}

void FlowTransformer::operator()(std::span<const Sequence> sequences, Matrix residual,
                                 Matrix output) {
  if (!waves_.empty()) fill_table();
  const std::vector<layers::Slab> slabs = lay_out(sequences);
  for (const layers::Slab& slab : slabs)
    activate_({ops::Activate::Function::identity, rope_(slab.step), slab.of(angles_)});
  for (int index = 0; index < depth_; ++index) run_block(index, slabs, residual);
  // The end has its scale first.
  for (const layers::Slab& slab : slabs) {
    modulate(slab, residual, part_of(depth_ - 1, mlp_gate), part_of(depth_, shift),
             part_of(depth_, scale));
    leave_(slab.step, slab.of(passing_), slab.of(output));
  }
}

}  // namespace keel::models::cosyvoice
