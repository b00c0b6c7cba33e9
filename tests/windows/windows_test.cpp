// The kernel that joins cards, on emulators in processes of their own.

#include "backends/gpu/ranks/windows.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <thread>

#include "emulator/emulated_gpu.h"

namespace keel::test {
namespace {

using gpu::Windows;

struct Rank {
  int number;
  gpu::Gpu& gpu;
  Windows& windows;
};

// Returns how many ranks found `body` true. With `drops`, rank 1's writes to rank 0 go elsewhere.
int count_content(int ranks, int stage_ranks, FunctionRef<bool(Rank)> body, bool drops = false) {
  const std::size_t bytes = Windows::bytes(ranks);
  const std::size_t all_bytes = bytes * (ranks + 1);
  void* memory =
      ::mmap(nullptr, all_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const std::unique_ptr<Links> links = fork_ranks(ranks);
  const int rank = links->place().rank;
  std::vector<Buffer> all;
  for (int i = 0; i < ranks; ++i) {
    const int place = drops && rank == 1 && i == 0 ? ranks : i;
    all.emplace_back(static_cast<std::byte*>(memory) + place * bytes, [](std::byte*) {});
  }
  const auto gpu = emulator::make_gpu(64);
  Windows windows(*gpu, rank, {rank / stage_ranks * stage_ranks, stage_ranks}, std::move(all), "");
  const bool is_content = windows.check_and_empty(*links) && body({rank, *gpu, windows});
  const std::vector verdicts = gather_all(*links, int{is_content});
  if (rank > 0) {
    while (true) ::pause();
  }
  ::munmap(memory, all_bytes);
  return static_cast<int>(std::ranges::count(verdicts, 1));
}

// Their sizes differ so much that another order gives other bits.
std::vector<float> part_of(int rank, int count, int round) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) {
    values[i] =
        std::ldexp(std::sin(static_cast<float>(i + 7 * rank + 31 * round)), (i + 5 * rank) % 12);
  }
  return values;
}

std::vector<float> sum_of(RankRun ranks, int count, int round) {
  std::vector<float> sum = part_of(ranks.first, count, round);
  for (int i = 1; i < ranks.count; ++i)
    std::ranges::transform(sum, part_of(ranks.first + i, count, round), sum.begin(), std::plus());
  return sum;
}

TEST(Windows, SumInTheOrderOfTheRanksAtEverySize) {
  const auto body = [](Rank rank) {
    bool right = true;
    int round = 0;
    for (const int count : {1, 5000, 3, 1024, 140'000, 2049}) {
      std::vector<float> values = part_of(rank.number, count, ++round);
      rank.windows.sum(values);
      right &= values == sum_of({0, 3}, count, round);
    }
    return right;
  };
  EXPECT_EQ(count_content(3, 3, body), 3);
}

TEST(Windows, AGraphOfSumsAndTransfersReplaysWithALateRank) {
  const auto body = [](Rank rank) {
    std::vector<float> values(1500);
    const auto graph = rank.gpu.capture([&] {
      if (rank.number >= 2) rank.windows.receive(values, rank.number - 2);
      rank.windows.sum(values);
      if (rank.number < 2) rank.windows.send(values, {rank.number + 2, 1});
    });
    bool right = true;
    for (int round = 0; round < 5; ++round) {
      if (rank.number == round) std::this_thread::sleep_for(std::chrono::milliseconds(50));
      std::ranges::copy(part_of(rank.number, 1500, round), values.begin());
      graph->launch();
      std::vector<float> expected = sum_of({0, 2}, 1500, round);
      for (float& value : expected) value *= rank.number < 2 ? 1 : 2;
      right &= values == expected;
    }
    return right;
  };
  EXPECT_EQ(count_content(4, 2, body), 4);
}

TEST(Windows, TheNanThatLooksEmptyArrives) {
  const auto body = [](Rank rank) {
    std::vector<float> values(4, std::bit_cast<float>(~0U));
    rank.windows.sum(values);
    return std::isnan(values[0]);
  };
  EXPECT_EQ(count_content(2, 2, body), 2);
}

TEST(Windows, LostWritesFailTheCheckOnEveryRank) {
  EXPECT_EQ(count_content(3, 3, [](Rank) { return true; }, /*drops=*/true), 0);
}

}  // namespace
}  // namespace keel::test
