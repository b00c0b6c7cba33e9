#include "emulator/threads.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <deque>
#include <span>
#include <vector>

#include "base/error.h"

namespace keel::emulator {
namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr std::size_t kStackBytes = std::size_t{128} * 1024;
constexpr std::size_t kCopyBytes = 16;

// A block that makes this many rounds with some thread polling is taken to hang.
constexpr int kMaxPollingRounds = 1 << 16;

enum class State { ready, polling, at_wave, at_block, done };

struct Copy {
  void* to;
  const void* from;  // null writes zeros
  int group;
};

struct Thread {
  context::fiber fiber;
  State state = State::done;
  int exchanges = 0;
  int groups = 0;
  std::deque<Copy> copies;
};

struct Machine {
  std::array<Thread, kMaxThreads> threads;
  context::fiber scheduler;
  const Kernel* kernel = nullptr;
  int wave_size = 0;
  bool inputs_awaited = false;
  std::vector<std::byte> shared;
  alignas(16) std::byte exchanged[2][kMaxThreads][kExchangeBytes];
};

// Never destroyed: that would unwind the parked fibers by throwing through their stacks.
Machine& machine = *new Machine;

Thread& current() { return machine.threads[threadIdx.x]; }

void pause(State state) {
  current().state = state;
  machine.scheduler = std::move(machine.scheduler).resume();
}

void resume(Thread& thread) {
  if (!thread.fiber) {
    thread.fiber = context::fiber(std::allocator_arg, context::fixedsize_stack(kStackBytes),
                                  [](context::fiber&& scheduler) -> context::fiber {
                                    machine.scheduler = std::move(scheduler);
                                    while (true) {
                                      (*machine.kernel)();
                                      pause(State::done);
                                    }
                                  });
  }
  threadIdx.x = &thread - machine.threads.data();
  thread.fiber = std::move(thread.fiber).resume();
}

bool any_is(std::span<Thread> threads, State state) {
  return std::ranges::count(threads, state, &Thread::state) > 0;
}

void release(std::span<Thread> threads, State from) {
  for (Thread& thread : threads) {
    if (thread.state == from) thread.state = State::ready;
  }
}

// Runs until every lane has ended, polls, or is at the block's barrier.
void run_wave(std::span<Thread> lanes) {
  while (true) {
    for (Thread& lane : lanes) {
      if (lane.state == State::ready || lane.state == State::polling) resume(lane);
    }
    const auto waiting = std::ranges::count(lanes, State::at_wave, &Thread::state);
    if (waiting == 0 || any_is(lanes, State::polling)) return;
    require(waiting == std::ssize(lanes), "only some lanes of a wave reached an exchange");
    release(lanes, State::at_wave);
  }
}

void run_block(std::span<Thread> threads) {
  std::ranges::fill(machine.shared, std::byte{0xff});
  for (Thread& thread : threads) {
    thread.state = State::ready;
    thread.exchanges = 0;
    thread.copies.clear();
  }
  for (int polling_rounds = 0; polling_rounds < kMaxPollingRounds;) {
    for (std::size_t first = 0; first < threads.size(); first += machine.wave_size) {
      run_wave(threads.subspan(first, machine.wave_size));
    }
    if (any_is(threads, State::polling)) {
      ++polling_rounds;
    } else if (any_is(threads, State::at_block)) {
      release(threads, State::at_block);
    } else {
      return;
    }
  }
  fail("a block hangs");
}

}  // namespace

void run_grid(const Kernel& kernel, const gpu::Grid& grid, int lanes_per_wave) {
  require(grid.threads > 0 && grid.threads <= kMaxThreads && grid.threads % lanes_per_wave == 0,
          "a block cannot have {} threads", grid.threads);
  require(grid.y <= 65535 && grid.z <= 65535, "the grid is too large");
  machine.kernel = &kernel;
  machine.wave_size = lanes_per_wave;
  machine.inputs_awaited = false;
  machine.shared = std::vector<std::byte>(grid.shared_bytes);
  blockDim = {static_cast<unsigned>(grid.threads), 1, 1};
  gridDim = {static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y),
             static_cast<unsigned>(grid.z)};
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  for (unsigned i = 0; i < blocks; ++i) {
    // Backwards, to catch a kernel that counts on the order without saying so.
    const unsigned block = grid.in_order ? i : blocks - 1 - i;
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    run_block(std::span(machine.threads).first(grid.threads));
  }
  require(blocks == 0 || machine.inputs_awaited, "no thread of a kernel awaited its inputs");
}

int wave_size() { return machine.wave_size; }
std::byte* shared_memory() { return machine.shared.data(); }
void sync_block() { pause(State::at_block); }
void sync_wave() { pause(State::at_wave); }
void let_others_run() { pause(State::polling); }
void note_inputs_awaited() { machine.inputs_awaited = true; }

void* next_exchange() { return machine.exchanged[current().exchanges++ % 2][threadIdx.x - lane()]; }

void start_copy(void* to, const void* from) {
  current().copies.push_back({to, from, current().groups});
}

void commit_copies() { ++current().groups; }

void await_copies(int pending_groups) {
  std::deque<Copy>& copies = current().copies;
  for (; !copies.empty() && copies[0].group < current().groups - pending_groups;
       copies.pop_front()) {
    if (copies[0].from != nullptr) {
      std::memcpy(copies[0].to, copies[0].from, kCopyBytes);
    } else {
      std::memset(copies[0].to, 0, kCopyBytes);
    }
  }
}

}  // namespace keel::emulator
