// A thread has a slot of four words in each box, which are all ones until they arrive, so that no
// flag need follow them. It always posts to its partners, if only to say that it has come. Two
// halves of a box take turns: a partner that has posted again has emptied the half before.

#include "backends/gpu/ranks/windows.h"

#include <algorithm>

#include "backends/gpu/tile/remote.h"

namespace keel::gpu {
namespace {

using Role = Windows::Role;

constexpr int kSlotThreads = 256;
constexpr int kPieceValues = 4 * kSlotThreads;
constexpr int kHalfPieces = 128;
constexpr std::size_t kBoxSlots = std::size_t{2} * kHalfPieces * kSlotThreads;
constexpr std::uint32_t kEmpty = ~0U;

struct Meeting {
  float* values;
  long count;
  Words4* windows[kMostRanks];
  std::uint32_t* turns;  // for each thread block, the next half with each rank
  int rank;
  RankRun partners;  // and maybe this rank
  Role role;
};

__device__ inline Words4 take(Words4* slot) {
  Words4 words;
  do {
    words = load_remote(slot);
  } while (max(max(words.at[0], words.at[1]), max(words.at[2], words.at[3])) == kEmpty);
  store_remote(slot, {{kEmpty, kEmpty, kEmpty, kEmpty}});
  return words;
}

__device__ inline void meet_on_piece(const Meeting& call, long first, std::uint32_t turns) {
  const auto slot = [&](int window, int box, int partner) {
    return call.windows[window] + box * kBoxSlots +
           ((turns >> partner & 1) * kHalfPieces + blockIdx.x) * kSlotThreads + threadIdx.x;
  };
  auto* values = reinterpret_cast<std::uint32_t*>(call.values);
  Words4 own{};
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    // The one NaN that looks empty becomes another.
    if (const long at = first + i * long{kSlotThreads};
        at < call.count && call.role != Role::receives)
      own.at[i] = min(values[at], kEmpty - 1);
  }
  // Each rank starts with another, which spreads the traffic.
  for (int i = 1; i <= call.partners.count; ++i) {
    const int partner = call.partners.first + (call.rank + i) % call.partners.count;
    if (partner != call.rank) store_remote(slot(partner, call.rank, partner), own);
  }
  Words4 sum{};
  for (int place = 0; place < call.partners.count; ++place) {
    const int partner = call.partners.first + place;
    const Words4 part = partner == call.rank ? own : take(slot(call.rank, partner, partner));
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float both = reinterpret_bits<float>(sum.at[i]) + reinterpret_bits<float>(part.at[i]);
      sum.at[i] = place == 0 ? part.at[i] : reinterpret_bits<std::uint32_t>(both);
    }
  }
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (const long at = first + i * long{kSlotThreads}; at < call.count && call.role != Role::sends)
      values[at] = sum.at[i];
  }
  fence_remote();
}

__global__ void __launch_bounds__(kSlotThreads)
    meet_partners(const __grid_constant__ Meeting call) {
  begin_kernel();
  std::uint32_t turns = call.turns[blockIdx.x];
  for (long piece = blockIdx.x; piece * kPieceValues < call.count; piece += kHalfPieces) {
    meet_on_piece(call, piece * kPieceValues + thread_index(), turns);
    turns ^= ((1U << call.partners.count) - 1) << call.partners.first;
  }
  __syncthreads();
  if (thread_index() == 0) call.turns[blockIdx.x] = turns;
}

struct Parts {
  float* own;
  long count;
  const float* parts;
  int own_place;
  int places;  // with none, the sum is zero
};

__global__ void __launch_bounds__(kSlotThreads) add_parts(const Parts call) {
  begin_kernel();
  for (long i = long{blockIdx.x} * kSlotThreads + thread_index(); i < call.count;
       i += long{gridDim.x} * kSlotThreads) {
    float sum = 0;
    for (int place = 0; place < call.places; ++place) {
      const float part = place == call.own_place ? call.own[i] : call.parts[place * call.count + i];
      sum = place == 0 ? part : sum + part;
    }
    call.own[i] = sum;
  }
}

Grid grid_for(Peers::Values values, std::size_t most) {
  return {.x = static_cast<int>(std::min(ceil_div(values.size(), std::size_t{kPieceValues}), most)),
          .threads = kSlotThreads};
}

}  // namespace

void add_in_order(Gpu& gpu, Peers::Values own, int own_place, const float* parts, int places) {
  launch(gpu, add_parts, grid_for(own, 4096),
         {own.data(), std::ssize(own), parts, own_place, places});
}

void clear_values(Gpu& gpu, Peers::Values values) { add_in_order(gpu, values, 0, nullptr, 0); }

std::size_t Windows::bytes(int ranks) { return sizeof(Words4) * kBoxSlots * ranks; }

Windows::Windows(Gpu& gpu, int rank, RankRun stage, std::vector<Buffer> windows, std::string where)
    : gpu_(gpu),
      rank_(rank),
      stage_(stage),
      windows_(std::move(windows)),
      where_(std::move(where)),
      turns_(gpu.allocate(sizeof(std::uint32_t) * kHalfPieces)) {
  gpu.fill(turns_.get(), std::byte{0}, sizeof(std::uint32_t) * kHalfPieces);
}

// Some boards promise access between cards, and then drop the writes.
bool Windows::check_and_empty(Links& links) {
  const auto ranks = static_cast<int>(windows_.size());
  const auto all_agree = [&](bool own) {
    gpu_.synchronize();
    return std::ranges::count(gather_all(links, int{own}), 0) == 0;
  };
  std::byte* own = windows_[rank_].get();
  gpu_.fill(own, std::byte{0xff}, bytes(ranks));
  all_agree(true);
  for (const Buffer& window : windows_)
    clear({reinterpret_cast<float*>(window.get() + bytes(rank_)), bytes(1) / sizeof(float)});
  all_agree(true);
  std::vector<std::uint32_t> seen(bytes(ranks) / sizeof(std::uint32_t), kEmpty);
  gpu_.download(seen.data(), own, bytes(ranks));
  gpu_.fill(own, std::byte{0xff}, bytes(ranks));
  gpu_.synchronize();
  return all_agree(std::ranges::count(seen, 0U) == std::ssize(seen));
}

void Windows::clear(Values values) { clear_values(gpu_, values); }

void Windows::gather(Values values, std::span<const std::size_t> sizes) {
  const auto ranks = static_cast<int>(sizes.size());
  for (int rank = 0; rank < ranks; values = values.subspan(sizes[rank++])) {
    const Values part = values.first(sizes[rank]);
    rank == rank_ ? send(part, {0, ranks}) : receive(part, rank);
  }
}

void Windows::meet(Values values, RankRun partners, Role role) {
  Meeting call{
      values.data(), std::ssize(values), {},  reinterpret_cast<std::uint32_t*>(turns_.get()),
      rank_,         partners,           role};
  for (std::size_t i = 0; i < windows_.size(); ++i)
    call.windows[i] = reinterpret_cast<Words4*>(windows_[i].get());
  launch(gpu_, meet_partners, grid_for(values, kHalfPieces), call);
}

}  // namespace keel::gpu
