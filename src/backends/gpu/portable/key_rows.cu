// The kernels that make sparse attention's keys, and keep the latest rows.

#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"
#include "ops/summarize.h"
#include "ops/turn_heads.h"

namespace keel::gpu::portable {
namespace {

using ops::HeadRecipe;
using ops::Keep;
using ops::KeyFormat;
using ops::Summarize;
using ops::TurnHeads;

constexpr int kTeamLanes = 32;
constexpr int kTeamValues = HeadRecipe::kMostValues / kTeamLanes;
constexpr int kHeadTeams = 4;
constexpr int kPoolThreads = HeadRecipe::kMostValues;

static_assert(KeyFormat::kGroup == 2 * kTeamLanes);

// HeadRecipe::apply() by a team, on shared memory. The whole block calls this, and a team with no
// head has a size of 0.
__device__ __forceinline__ void apply_recipe(const HeadRecipe& recipe, float* values,
                                             const float* gain, const float* angles,
                                             std::byte* head, bool any_are_coded) {
  const KeyFormat& format = recipe.format;
  const int lane = thread_index() % kTeamLanes;
  __syncthreads();
  float squares = 0;
  for (int i = lane; i < format.size; i += kTeamLanes)
    squares = fmaf(values[i], values[i], squares);
  const float mean = reduce_lanes(squares, kTeamLanes, Sum()) / static_cast<float>(format.size);
  const float scale = 1 / sqrtf(mean + recipe.epsilon);
  KEEL_UNROLL
  for (int n = 0; n < kTeamValues; ++n) {
    const int i = lane + n * kTeamLanes;
    if (recipe.is_normed && i < format.size) values[i] *= gain != nullptr ? scale * gain[i] : scale;
  }
  __syncthreads();
  const auto turned = [&](int i) { return recipe.rotation.turned(values, format.size, i, angles); };
  for (int first = 0; any_are_coded && first < HeadRecipe::kMostValues;
       first += KeyFormat::kGroup) {
    const bool is_coded = first < format.coded;
    const float low = is_coded ? turned(first + 2 * lane) : 0;
    const float high = is_coded ? turned(first + 2 * lane + 1) : 0;
    const int exponent = KeyFormat::exponent_for(
        reduce_lanes(max(ops::HeadCoder::magnitude_of(low), ops::HeadCoder::magnitude_of(high)),
                     kTeamLanes, Max()));
    if (!is_coded) continue;
    reinterpret_cast<Run<E4M3, 2>*>(head + first)[lane] = {
        {KeyFormat::code_of(low, exponent), KeyFormat::code_of(high, exponent)}};
    if (lane == 0)
      head[format.scales_offset() + first / KeyFormat::kGroup] = static_cast<std::byte>(exponent);
  }
  for (int i = format.coded + lane; i < format.size; i += kTeamLanes)
    store_value(head + format.coded, format.dtype, i - format.coded, turned(i));
}

// The grid is rows by runs of heads, which are numbered through the kinds.
__global__ void __launch_bounds__(kHeadTeams* kTeamLanes)
    turn_heads(const __grid_constant__ Call<TurnHeads> call) {
  __shared__ __attribute__((aligned(16))) float values[kHeadTeams][HeadRecipe::kMostValues];
  let_next_kernel_start();
  const auto& [spec, args] = call;
  const int row = blockIdx.x;
  const int team = thread_index() / kTeamLanes;
  int head = blockIdx.y * kHeadTeams + team;
  int index = 0;
  for (; index + 1 < TurnHeads::kMostKinds && head >= spec.kinds[index].heads; ++index)
    head -= spec.kinds[index].heads;
  const TurnHeads::Kind& kind = spec.kinds[index];
  const TurnHeads::Operands& own = args.kinds[index];
  const bool is_real = head < kind.heads && args.batch.row_segments[row] != ops::kPaddingRow;
  const HeadRecipe recipe = is_real ? kind.recipe : HeadRecipe{};
  std::byte* target = is_real ? TurnHeads::target_of(kind, own, args.batch, row, head) : nullptr;
  bool any_are_coded = false;
  for (const TurnHeads::Kind& each : spec.kinds) any_are_coded |= each.recipe.format.coded > 0;
  const int size = recipe.format.size;
  const int first = thread_index() % kTeamLanes * 4;
  if (own.gain != nullptr && 8 * first < size) prefetch_line(own.gain + 8 * first);
  await_inputs();
  Matrix input = own.input;
  input.data = static_cast<std::byte*>(input.data) + head * kind.stride * size_of(input.dtype);
  Quad loaded[kTeamValues / 4];
  KEEL_UNROLL
  for (int n = 0; n < kTeamValues / 4; ++n)
    loaded[n] = load_quad(input, row, first + n * 4 * kTeamLanes, size);
  KEEL_UNROLL
  for (int n = 0; n < kTeamValues / 4; ++n)
    store_run(values[team] + first + n * 4 * kTeamLanes, loaded[n]);
  apply_recipe(recipe, values[team], own.gain, args.angles.row<float>(row), target, any_are_coded);
}

// A running softmax, with a few positions' loads under way together.
__device__ __forceinline__ float pool_channel(const Call<Summarize>& call,
                                              const ops::Segment& segment, int block, int channel) {
  constexpr int kTogether = 8;
  const auto& [spec, args] = call;
  const int end = spec.blocks.start_of(block + 1);
  const bool is_gated = spec.pooling != Summarize::Pooling::mean;
  float largest = -INFINITY;
  float sum = 0;
  float total = 0;
  for (int first = spec.earliest_for(block); first < end; first += kTogether) {
    float values[kTogether];
    float gates[kTogether];
    KEEL_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      const int position = min(first + i, end - 1);
      const int column = spec.offset_at(block, position) + channel;
      const std::byte* input = args.inputs.at(segment, position);
      const DType dtype = args.inputs.fresh.dtype;
      values[i] = load_value(input, dtype, args.first_column + column);
      gates[i] =
          !is_gated
              ? 0
              : load_value(input, dtype, args.first_column + spec.columns() + column) +
                    args.bias[(position - spec.blocks.first) % spec.blocks.ratio * spec.columns() +
                              column];
    }
    KEEL_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      if (first + i >= end) continue;
      const float next = fmaxf(largest, gates[i]);
      const float shrink = expf(largest - next);
      const float weight = expf(gates[i] - next);
      sum = fmaf(weight, values[i], sum * shrink);
      total = fmaf(total, shrink, weight);
      largest = next;
    }
  }
  return sum / total;
}

// A thread takes a channel, and then the first team takes the head.
__global__ void __launch_bounds__(kPoolThreads)
    summarize(const __grid_constant__ Call<Summarize> call) {
  __shared__ float pooled[HeadRecipe::kMostValues];
  let_next_kernel_start();
  const auto& [spec, args] = call;
  const int index = args.batch.row_segments[blockIdx.x];
  const int position = args.batch.positions[blockIdx.x];
  if (index == ops::kPaddingRow || !spec.blocks.one_ends_at(position))
    return blockIdx.x == 0 ? await_inputs() : void();
  const ops::Segment segment = args.batch.segments[index];
  const int block = spec.blocks.complete_at(position) - 1;
  std::byte* target = args.summaries.at(args.batch, segment, block);
  await_inputs();
  if (thread_index() < spec.recipe.format.size)
    pooled[thread_index()] = pool_channel(call, segment, block, thread_index());
  apply_recipe(thread_index() < kTeamLanes ? spec.recipe : HeadRecipe{}, pooled, args.gain,
               reinterpret_cast<const float*>(args.angles.at(segment, spec.blocks.start_of(block))),
               target, spec.recipe.format.coded > 0);
}

template <class Unit>
__device__ void copy_row(const std::byte* from, std::byte* to, int bytes) {
  for (int i = thread_index(); i < bytes / static_cast<int>(sizeof(Unit)); i += block_threads())
    reinterpret_cast<Unit*>(to)[i] = reinterpret_cast<const Unit*>(from)[i];
}

// The grid is rows by rings.
__global__ void __launch_bounds__(256) keep_row(const __grid_constant__ Keep::Args args) {
  begin_kernel();
  const ops::RecentRows& ring = args.rings[blockIdx.y];
  const int row = blockIdx.x;
  if (args.batch.row_segments[row] == ops::kPaddingRow) return;
  const ops::Segment segment = args.batch.segments[args.batch.row_segments[row]];
  if (row + ring.size < segment.first_row + segment.rows) return;
  const std::byte* from = ring.at(segment, args.batch.positions[row]);
  std::byte* to = ring.kept(segment, args.batch.positions[row]);
  const bool is_aligned =
      (reinterpret_cast<std::uintptr_t>(from) | ring.row_bytes()) % sizeof(Words4) == 0;
  is_aligned ? copy_row<Words4>(from, to, ring.row_bytes())
             : copy_row<std::uint16_t>(from, to, ring.row_bytes());
}

}  // namespace

void add_key_rows(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<TurnHeads>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                            launch(gpu, turn_heads,
                                   {.x = args.rows(),
                                    .y = ceil_div(spec.heads(), kHeadTeams),
                                    .threads = kHeadTeams * kTeamLanes},
                                   {spec, args});
                          }});
  kernels.add<Summarize>(
      {"portable", [&gpu](const auto& spec, const auto& args, void*) {
         launch(gpu, summarize,
                {.x = args.rows(), .threads = round_up(spec.recipe.format.size, 64)}, {spec, args});
       }});
  kernels.add<Keep>({"portable", [&gpu](const auto&, const auto& args, void*) {
                       launch(gpu, keep_row,
                              {.x = args.rows(), .y = Keep::kMostRings, .threads = 256}, args);
                     }});
}

}  // namespace keel::gpu::portable
