#include "pipeline/stage_graph.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "ops/plan.h"
#include "support/twin_backend.h"

namespace keel {
namespace {

// Adds its request's seed to each packet. It fails the voice 1 alone, and throws at the voice 2.
class SeedStage : public Stage {
 public:
  int max_rows() const override { return 8; }

  void run(std::span<Work> pass) override {
    for (Work& work : pass) {
      ++packets;
      require(work.conditioning->voice != 2, "the stage broke");
      if (work.conditioning->voice == 1) work.error = "a bad voice";
      work.input.codes.push_back(static_cast<std::int32_t>(work.conditioning->seed));
      work.outputs.push_back(std::move(work.input));
    }
  }

  std::atomic<int> packets = 0;
};

class Stages : public testing::Test {
 protected:
  // Sends packets through, and checks that each comes out in turn with both stages' marks.
  void fly(int seed, int count) {
    StageGraph::Flight flight(graph, {static_cast<std::uint64_t>(seed)}, {});
    for (int number = 0; number < count; ++number) flight.push({number, 1});
    int arrived = 0;
    while (const std::optional<Packet> packet = flight.pull(true)) {
      EXPECT_EQ(packet->number, arrived++);
      EXPECT_THAT(packet->codes, testing::ElementsAre(seed, seed));
    }
    EXPECT_EQ(arrived, count);
  }

  std::unique_ptr<ops::Backend> backend = test::make_twin_backend();
  ops::Plan plan{*backend, 8};
  SeedStage first;
  SeedStage second;
  StageGraph graph{{&first, &second}, {}, plan};
};

TEST_F(Stages, KeepEachRequestsOrderAndConditioning) {
  std::vector<std::jthread> clients(12);
  int seed = 0;
  for (std::jthread& client : clients) client = std::jthread([&, own = ++seed] { fly(own, 50); });
}

TEST_F(Stages, HoldUpOnlyTheClientThatDoesNotRead) {
  StageGraph::Flight idle(graph, {}, {});
  for (int number = 0; number < 20; ++number) idle.push({number, 1});
  fly(7, 30);
  EXPECT_EQ(first.packets, 30 + 2 * StageGraph::kQueuedPackets);
  EXPECT_EQ(second.packets, 30 + StageGraph::kQueuedPackets);
  EXPECT_FALSE(idle.has_room());
}

TEST_F(Stages, RunNothingOfAStoppedRequest) {
  std::stop_source source;
  StageGraph::Flight stopped(graph, {}, source.get_token());
  EXPECT_TRUE(source.request_stop());
  stopped.push({0, 1});
  EXPECT_FALSE(stopped.pull(true));
  fly(7, 3);
  EXPECT_EQ(first.packets, 3);
}

TEST_F(Stages, GoOnAfterARequestFails) {
  for (const int voice : {1, 2}) {
    StageGraph::Flight failing(graph, {.voice = voice}, {});
    failing.push({0, 1});
    EXPECT_THROW(failing.pull(true), Error);
  }
  fly(7, 3);
  EXPECT_TRUE(graph.healthy());
}

}  // namespace
}  // namespace keel
