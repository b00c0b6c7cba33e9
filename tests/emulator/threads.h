#pragma once

#include <cstddef>
#include <functional>

#include "backends/gpu/gpu.h"

// Runs a kernel's threads as fibers, one block at a time. Each wave runs as far as it can before
// the next one starts, so a missing barrier gives a wrong result every time.
namespace keel::emulator {

using Kernel = std::function<void()>;

// Throws if a block hangs, a wave diverges around an exchange, or no thread awaits its inputs.
void run_grid(const Kernel& kernel, const gpu::Grid& grid, int lanes_per_wave);

// The rest is for the running thread.

struct Index {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

inline Index threadIdx;
inline Index blockIdx;
inline Index blockDim;
inline Index gridDim;

int wave_size();
inline int lane() { return static_cast<int>(threadIdx.x) % wave_size(); }

// Starts each block full of NaN.
std::byte* shared_memory();

void sync_block();
void sync_wave();
void let_others_run();
void note_inputs_awaited();

inline constexpr std::size_t kExchangeBytes = 48;

// This wave's next array of kExchangeBytes for each lane.
void* next_exchange();

// Every lane's value. They stay valid until the exchange after next.
template <class T>
const T* exchange(const T& value) {
  static_assert(sizeof(T) <= kExchangeBytes);
  auto* values = static_cast<T*>(next_exchange());
  values[lane()] = value;
  sync_wave();
  return values;
}

// Copies land only when they are awaited, so a missing wait gives a wrong result every time.
void start_copy(void* to, const void* from);
void commit_copies();
void await_copies(int pending_groups);

}  // namespace keel::emulator
