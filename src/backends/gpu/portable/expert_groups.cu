#include "backends/gpu/expert_groups.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu {
namespace {

using ops::Experts;

constexpr int kInFlight = 12;

struct GroupCall {
  Experts::Spec spec;
  Experts::Args args;
  const int* places;  // by pick; null if they are not sorted
  Matrix results;
};

struct PickInputs {
  Experts::Spec spec;
  Experts::Args args;
  Matrix output;
};

// Gives each pick its row of the input, in its expert's order.
__global__ void reorder_picks(const PickInputs call) {
  begin_kernel();
  const Experts::Spec& spec = call.spec;
  const int expert = call.args.choices[blockIdx.x].expert;
  if (!spec.holds(expert)) return;
  const std::int32_t* order = call.args.orders + (expert - spec.first_expert) * spec.hidden;
  for (int column = thread_index(); column < spec.hidden; column += block_threads()) {
    store_value(call.output, blockIdx.x, column,
                load_value(call.args.input, blockIdx.x / spec.choices, order[column]));
  }
}

// The grid is rows by runs of columns.
template <class T>
__global__ void __launch_bounds__(256) add_results(const GroupCall call) {
  __shared__ float weights[ops::Route::kMaxTopK + 1];
  __shared__ const T* results[ops::Route::kMaxTopK + 1];
  let_next_kernel_start();
  const Experts::Spec& spec = call.spec;
  // Like the down projection, this starts only when the picks are complete, hence volatile.
  if (thread_index() < spec.choices) {
    const int pick = blockIdx.x * spec.choices + thread_index();
    const volatile ops::Choice& choice = call.args.choices[pick];
    const volatile int* places = call.places;
    const int place = places != nullptr ? int{places[pick]} : pick;
    weights[thread_index()] = choice.weight;
    results[thread_index()] = spec.holds(choice.expert) ? call.results.row<T>(place) : nullptr;
  }
  __syncthreads();
  await_inputs();
  auto* output = call.args.output.row<float>(blockIdx.x);
  for (int column = blockIdx.y * block_threads() + thread_index(); column < spec.hidden;
       column += gridDim.y * block_threads()) {
    float sum = output[column];
    for (int first = 0; first < spec.choices; first += kInFlight) {
      const auto is_held = [&](int i) { return first + i < spec.choices && results[first + i]; };
      T values[kInFlight];
      KEEL_UNROLL
      for (int i = 0; i < kInFlight; ++i) values[i] = is_held(i) ? results[first + i][column] : T{};
      KEEL_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (is_held(i)) sum = fmaf(weights[first + i], widen(values[i]), sum);
      }
    }
    output[column] = sum;
  }
}

// Where each array starts in the scratch memory.
struct Layout {
  Layout(const Experts::Spec& spec, int rows)
      : picks(static_cast<std::size_t>(rows) * spec.choices),
        held(static_cast<std::size_t>(rows) *
             (rows <= kUnsortedRows ? spec.choices : std::min(spec.choices, spec.experts))) {
    const auto take = [this](std::size_t size) {
      return std::exchange(bytes, bytes + round_up(size, 256));
    };
    take(portable::prepared_bytes(up_of(spec), spec.reorders ? static_cast<int>(picks) : rows));
    order = take(sorted_picks_bytes(static_cast<int>(picks)));
    inner = take(size_of(spec.served) * spec.inner * held);
    results = take(size_of(spec.served) * spec.hidden * held);
  }

  // Without the zeros that fill up an expert's rows.
  static ops::Linear::Spec up_of(const Experts::Spec& spec) {
    return {.weight = {spec.up_format, 2 * spec.inner, spec.hidden},
            .served = spec.served,
            .epilogue = ops::Epilogue::swiglu,
            .limit = spec.limit};
  }

  std::size_t picks, held;
  std::size_t order = 0, inner = 0, results = 0, bytes = 0;
};

}  // namespace

void run_experts(Gpu& gpu, const Experts::Spec& spec, const Experts::Args& args, void* scratch,
                 int tile_picks, FunctionRef<void(const ExpertProjection&)> project) {
  const int rows = args.input.rows;
  const Layout layout(spec, rows);
  const auto picks = static_cast<int>(layout.picks);
  const auto held = static_cast<int>(layout.held);
  auto* base = static_cast<std::byte*>(scratch);
  Matrix input{base, spec.served, picks, spec.hidden, round_up(spec.hidden, 8)};
  if (spec.reorders) {
    launch(gpu, reorder_picks, {.x = picks, .threads = threads_for(spec.hidden, 4)},
           {spec, args, input});
  } else {
    input = portable::prepare_input(gpu, Layout::up_of(spec), {.input = args.input}, base);
  }
  const Matrix inner{base + layout.inner, spec.served, held, spec.inner, spec.inner};
  const SortedPicks sorted = sort_picks(
      gpu, {args.choices, rows, spec.choices, spec.first_expert, spec.experts, tile_picks},
      base + layout.order);
  const GroupCall call{spec,
                       args,
                       sorted.places,
                       {base + layout.results, spec.served, held, spec.hidden, spec.hidden}};

  project({spec,
           args.choices,
           sorted.tiles,
           sorted.picks,
           sorted.tile_count,
           true,
           {static_cast<const std::byte*>(args.up), spec.up()},
           input,
           {Layout::up_of(spec), {.output = inner}}});
  project({spec,
           args.choices,
           sorted.tiles,
           sorted.picks,
           sorted.tile_count,
           false,
           {static_cast<const std::byte*>(args.down), spec.down()},
           inner,
           {{.weight = {spec.down_format, spec.hidden, spec.inner}}, {.output = call.results}}});

  const int runs = std::min(ceil_div(spec.hidden, 256), ceil_div(1024, rows));
  visit(spec.served, [&]<class T>(T) {
    launch(gpu, add_results<T>, {.x = rows, .y = runs, .threads = 256}, call);
  });
}

std::size_t experts_scratch_bytes(const Experts::Spec& spec, int max_rows) {
  return std::max(Layout(spec, max_rows).bytes, Layout(spec, kUnsortedRows).bytes);
}

std::size_t experts_scratch_with(const Experts::Spec& spec, int max_rows,
                                 std::size_t (*bytes)(int, int)) {
  const int picks = max_rows * spec.choices;
  return experts_scratch_bytes(spec, max_rows) +
         std::max(bytes(spec.reorders ? picks : max_rows, spec.hidden), bytes(picks, spec.inner));
}

}  // namespace keel::gpu
