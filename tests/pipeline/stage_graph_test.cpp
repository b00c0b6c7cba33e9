#include "pipeline/stage_graph.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "ops/plan.h"
#include "state/diffusion_stage.h"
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

// Counts up to a packet's rows, a step in each pass, and has room for two requests.
class LoopStage : public Stage {
 public:
  int max_rows() const override { return 8; }
  int rows_of(const Packet&) const override { return 1; }

  bool admit(const Conditioning& conditioning, const Packet&,
             std::unique_ptr<Memory>& memory) override {
    require(conditioning.voice == 0, "this would never fit");
    if (held < 2) memory = std::make_unique<Count>(held);
    return memory != nullptr;
  }

  void run(std::span<Work> pass) override {
    widest = std::max(widest.load(), static_cast<int>(pass.size()));
    for (Work& work : pass) {
      int& done = static_cast<Count&>(*work.memory).done;
      work.outputs.push_back({done++});
      work.goes_on = done < work.input.rows;
      ++steps;
    }
  }

  std::atomic<int> held = 0;
  std::atomic<int> widest = 0;
  std::atomic<int> steps = 0;

 private:
  struct Count final : Memory {
    explicit Count(std::atomic<int>& all) : held(all) { ++held; }
    ~Count() override { --held; }

    std::atomic<int>& held;
    int done = 0;
  };
};

class Loops : public testing::Test {
 protected:
  std::unique_ptr<StageGraph::Flight> start(int steps, int voice = 0) {
    auto flight = std::make_unique<StageGraph::Flight>(graph, Conditioning{.voice = voice},
                                                       std::stop_token());
    flight->push({0, steps});
    return flight;
  }

  static int count_steps(StageGraph::Flight& flight) {
    int count = 0;
    while (const std::optional<Packet> packet = flight.pull(true))
      EXPECT_EQ(packet->number, count++);
    return count;
  }

  std::unique_ptr<ops::Backend> backend = test::make_twin_backend();
  ops::Plan plan{*backend, 8};
  LoopStage loop;
  StageGraph graph{{&loop}, {}, plan};
};

TEST_F(Loops, WaitForRoomAndEachRunToTheirEnd) {
  std::vector<std::jthread> clients(9);
  int steps = 100;
  for (std::jthread& client : clients)
    client = std::jthread([&, own = ++steps] { EXPECT_EQ(count_steps(*start(own)), own); });
  clients.clear();
  EXPECT_LE(loop.widest, 2);
}

TEST_F(Loops, PauseForTheirReaderAndFreeTheirRoomWhenItLeaves) {
  auto first = start(1000);
  const auto second = start(1000);
  const auto third = start(5);
  EXPECT_FALSE(third->pull(false));
  first.reset();
  EXPECT_EQ(count_steps(*third), 5);
  EXPECT_LE(loop.steps, 5 + 2 * StageGraph::kQueuedPackets);
}

TEST_F(Loops, RefuseOneRequestAlone) {
  EXPECT_THROW(start(3, 1)->pull(true), Error);
  EXPECT_EQ(count_steps(*start(3)), 3);
}

// Its flow leads straight to the packet's first value. A request's voice is its steps.
class StraightFlow final : public DiffusionStage {
 public:
  StraightFlow() : DiffusionStage(2) {}

  int max_rows() const override { return 8; }

  float last_time = 1;
  std::optional<int> previews;

 private:
  std::unique_ptr<Path> plan(const Conditioning& conditioning, const Packet& packet) override {
    auto path = std::make_unique<Path>();
    path->rows = packet.rows;
    path->previews = previews;
    for (int step = 0; step <= conditioning.voice; ++step) {
      path->times.push_back(last_time * static_cast<float>(step) /
                            static_cast<float>(conditioning.voice));
    }
    return path;
  }

  std::vector<float> velocities(std::span<const Point> points) override {
    std::vector<float> all;
    for (const auto& [work, path, step, values] : points) {
      for (const float value : values)
        all.push_back((work.input.values[0] - value) / (1 - path.times[step]));
    }
    return all;
  }
};

TEST_F(Stages, ReportEveryStepAndPreviewWhereTheFlowLeads) {
  StraightFlow flow;
  flow.previews = 2;
  ops::Plan own_plan{*backend, 8};
  StageGraph diffusing{{&flow}, {}, own_plan};
  StageGraph::Flight flight(diffusing, {.voice = 7}, {});
  flight.push({.rows = 1, .values = {4}});
  for (int steps = 1; steps <= 7; ++steps) {
    const Packet packet = flight.pull(true).value();
    EXPECT_EQ(packet.steps, steps);
    EXPECT_EQ(packet.is_last, steps == 7);
    EXPECT_EQ(packet.values.size(), steps == 3 || steps == 5 || steps == 7 ? 2 : 0);
    EXPECT_THAT(packet.values, testing::Each(testing::FloatNear(4, 1e-4F)));
  }
}

TEST_F(Stages, DiffuseEachRequestAsIfAlone) {
  StraightFlow flow;
  ops::Plan own_plan{*backend, 8};
  StageGraph diffusing{{&flow}, {}, own_plan};
  const auto result = [&](int seed) {
    StageGraph::Flight flight(diffusing, {static_cast<std::uint64_t>(seed), 20 + seed}, {});
    flight.push({.rows = 3, .values = {static_cast<float>(seed)}});
    return flight.pull(true).value().values;
  };
  EXPECT_THAT(result(5),
              testing::AllOf(testing::SizeIs(6), testing::Each(testing::FloatNear(5, 1e-4F))));

  // Halfway, the noise still shows.
  flow.last_time = 0.5F;
  std::vector<std::vector<float>> alone(8);
  for (int seed = 0; seed < 8; ++seed) alone[seed] = result(seed);
  EXPECT_NE(alone[0][0], alone[0][1]);
  std::vector<std::jthread> clients(8);
  for (int seed = 0; seed < 8; ++seed)
    clients[seed] = std::jthread([&, seed] { EXPECT_EQ(result(seed), alone[seed]); });
}

}  // namespace
}  // namespace keel
