#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/subnormals.h"

// Every row takes the plain recurrence, so its bits depend on neither its lane nor its segment.
// A thread takes one value head over one segment at a time.
namespace keel::cpu {
namespace {

using ops::DeltaRule;

// The queries and keys of this many rows stay in the nearest cache, beside a strip of the state.
constexpr int kRowsAtOnce = 12;

// One thread's scratch memory. Its rows have the columns of a kept row.
struct HeadScratch {
  HeadScratch(const DeltaRule::Spec& spec, Carver& carver)
      : stride(round_up(spec.kept_columns(), kLineValues)),
        taps(carver.take<float>(spec.taps * stride)),
        inputs(carver.take<float>((spec.taps - 1 + kRowsAtOnce) * stride)),
        convolved(carver.take<float>(kRowsAtOnce * stride)),
        draft_state(carver.take<float>(spec.key_size * spec.value_size)) {}

  int stride;
  float* taps;
  float* inputs;
  float* convolved;
  float* draft_state;
};

std::size_t bytes_per_thread(const DeltaRule::Spec& spec) {
  Carver carver;
  const HeadScratch work(spec, carver);
  return carver.used();
}

// Rows count from the segment's first. Those before it come from the slot.
class Head {
 public:
  Head(const Routines& routines, const DeltaRule::Spec& spec, const DeltaRule::Args& args,
       const ops::Segment& segment, int head, Carver carver)
      : routines_(routines),
        spec_(spec),
        args_(args),
        segment_(segment),
        head_(head),
        state_(reinterpret_cast<float*>(args.slots.at(segment.slot) + head * spec.head_bytes())),
        work_(spec, carver) {}

  void run() const {
    gather_taps();
    const int settled = segment_.rows - segment_.drafts;
    advance(-segment_.replayed, settled, state_);
    advance(settled, segment_.rows, work_.draft_state);
    for (int row = std::max(segment_.rows - spec_.kept_rows(), 0); row < segment_.rows; ++row) {
      gather_inputs(row, kept(row));
    }
  }

 private:
  // Calls body(first channel, first input column, count) for the head's q, k and v.
  template <class Body>
  void for_each_part(const Body& body) const {
    for (int part = 0; part < 3; ++part) {
      const int first = part * spec_.key_size;
      body(first, spec_.column_of(head_, first), part < 2 ? spec_.key_size : spec_.value_size);
    }
  }

  float* kept(int row) const {
    const int place = ops::place_in_ring(segment_.first_position + row, spec_.kept_rows());
    return state_ + spec_.key_size * spec_.value_size + place * spec_.kept_columns();
  }

  void gather_taps() const {
    for_each_part([&](int first, int column, int count) {
      for (int tap = 0; tap < spec_.taps; ++tap) {
        const float* from = args_.weights.taps + column * spec_.taps + tap;
        float* to = work_.taps + tap * work_.stride + first;
        for (int i = 0; i < count; ++i) to[i] = from[i * spec_.taps];
      }
    });
  }

  void gather_inputs(int row, float* to) const {
    if (row < 0) {
      std::copy_n(kept(row), spec_.kept_columns(), to);
      return;
    }
    const float* inputs = args_.inputs.row<float>(segment_.first_row + row);
    for_each_part(
        [&](int first, int column, int count) { std::copy_n(inputs + column, count, to + first); });
    const float* gates = args_.gates.row<float>(segment_.first_row + row) + head_;
    to[spec_.head_channels()] = gates[0];
    to[spec_.head_channels() + 1] = gates[spec_.value_heads];
  }

  // Takes the slot's state through some rows, and leaves the result in `state`.
  void advance(int first, int end, float* state) const {
    for (const float* before = state_; first < end; first += kRowsAtOnce, before = state) {
      const int count = std::min(kRowsAtOnce, end - first);
      for (int i = 0; i < spec_.taps - 1 + count; ++i) {
        gather_inputs(first + 1 - spec_.taps + i, work_.inputs + i * work_.stride);
      }
      DeltaRow rows[kRowsAtOnce];
      for (int i = 0; i < count; ++i) rows[i] = prepare_row(i);
      routines_.advance_state(spec_, {rows, rows + count}, before, state);
      for (int i = std::max(-first, 0); i < count; ++i) write_output(rows[i].value, first + i);
    }
  }

  DeltaRow prepare_row(int index) const {
    const float* inputs = work_.inputs + index * work_.stride;
    float* values = work_.convolved + index * work_.stride;
    routines_.convolve(spec_, work_.taps, inputs, work_.stride, values);
    const float* gates = inputs + (spec_.taps - 1) * work_.stride + spec_.head_channels();
    const float a = gates[1] + args_.weights.rate_bias[head_];
    const float softplus = std::max(a, 0.0F) + std::log1p(std::exp(-std::abs(a)));
    return {values, values + spec_.key_size, values + 2 * spec_.key_size,
            1 / (1 + std::exp(-gates[0])), std::exp(-args_.weights.rate[head_] * softplus)};
  }

  void write_output(const float* read, int row) const {
    const int size = spec_.value_size;
    const float* z = args_.inputs.row<float>(segment_.first_row + row) + spec_.channels();
    float* output = args_.output.row<float>(segment_.first_row + row) + head_ * size;
    routines_.normalize({ops::NormKind::rms, spec_.epsilon}, {args_.weights.gain}, read, size,
                        output);
    (spec_.sigmoid_gate ? routines_.multiply_by_sigmoid : routines_.multiply_by_silu)(
        z + head_ * size, size, output);
  }

  const Routines& routines_;
  const DeltaRule::Spec& spec_;
  const DeltaRule::Args& args_;
  const ops::Segment& segment_;
  int head_;
  float* state_;
  HeadScratch work_;
};

void run_delta_rule(Machine machine, const DeltaRule::Spec& spec, const DeltaRule::Args& args,
                    void* scratch) {
  const int count = args.batch.segment_count;
  machine.pool.for_each(count * spec.value_heads, [&](int index, int worker) {
    // Prompts take longest, so they start first.
    const ops::Segment& segment = args.batch.segments[count - 1 - index / spec.value_heads];
    if (segment.rows == 0 || segment.first_row < args.first_row) return;
    // Whatever no row writes to decays into the subnormals, and can stay there for good.
    [[maybe_unused]] const SubnormalsAsZero flushing;
    const Carver carver(static_cast<std::byte*>(scratch) + worker * bytes_per_thread(spec));
    Head(machine.routines, spec, args, segment, index % spec.value_heads, carver).run();
  });
}

}  // namespace

ops::Kernel<DeltaRule> delta_rule_kernel(Machine machine) {
  return {.run = std::bind_front(run_delta_rule, machine),
          .objection = [](const DeltaRule::Spec& spec, ops::Lane) -> std::string_view {
            return spec.kept != DType::f32 ? "keeps only float32" : "";
          },
          .scratch_bytes = [machine](const DeltaRule::Spec& spec,
                                     int) { return machine.pool.size() * bytes_per_thread(spec); }};
}

}  // namespace keel::cpu
