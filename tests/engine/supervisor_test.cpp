#include "engine/supervisor.h"

#include <future>

#include "engine/toy_rig.h"
#include "support/twin_backend.h"

namespace keel::test {
namespace {

using engine::Supervisor;
using namespace std::chrono_literals;

using Supervising = QuietTest;

TEST_F(Supervising, AStepThatHangsIsReportedOnce) {
  std::promise<std::string> reported;
  Supervisor supervisor({.step_time_limit = 0.02,
                         .on_failure = [&](const std::string& why) { reported.set_value(why); }},
                        nullptr);
  std::this_thread::sleep_for(60ms);
  supervisor.before_step(false);
  supervisor.rest();
  std::this_thread::sleep_for(60ms);
  EXPECT_TRUE(supervisor.healthy()) << "resting is no hang";

  supervisor.before_step(false);
  std::future<std::string> why = reported.get_future();
  ASSERT_EQ(why.wait_for(1min), std::future_status::ready);
  EXPECT_THAT(why.get(), testing::HasSubstr("--step-timeout"));
  EXPECT_FALSE(supervisor.healthy());
  supervisor.fail("another");
  EXPECT_THAT(supervisor.failure(), testing::HasSubstr("--step-timeout"));
}

TEST_F(Supervising, EnginesThatNeverRestAllGetTheDeviceAndOneAtATime) {
  const auto turns = std::make_shared<Turns>();
  std::atomic<int> inside = 0;
  std::atomic<int> satisfied = 0;
  std::vector<std::jthread> engines(3);
  for (std::jthread& thread : engines) {
    thread = std::jthread([&] {
      Supervisor supervisor({.stall_budget = 0.004, .turns = turns}, nullptr);
      for (int steps = 1; satisfied < 3; ++steps) {
        supervisor.before_step(true);
        EXPECT_EQ(++inside, 1);
        std::this_thread::sleep_for(100us);
        --inside;
        if (steps == 50) ++satisfied;
      }
      supervisor.rest();
    });
  }
}

TEST_F(Supervising, ALongStepOnTheHostGivesWayBetweenItsOps) {
  const auto turns = std::make_shared<Turns>();
  const auto backend = make_twin_backend();
  add_toy_kernels(*backend, false);
  ops::Plan plan(*backend, 1);
  const auto op = plan.select<ToyOp>({});
  Supervisor encoder({.stall_budget = 0.01, .turns = turns}, &plan);
  encoder.before_step(false);
  const double start = encoder.seconds();
  const auto real_start = std::chrono::steady_clock::now();

  std::atomic<bool> has_run = false;
  const std::jthread chat([&] {
    Supervisor supervisor({.stall_budget = 0.01, .turns = turns}, nullptr);
    supervisor.before_step(true);
    EXPECT_EQ(supervisor.share(), 0.005);
    std::this_thread::sleep_for(50ms);
    has_run = true;
    supervisor.rest();
  });
  const auto real_seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - real_start).count();
  };
  while (!has_run && real_seconds() < 60) op({0, 1, 1, [](int, int) {}});
  EXPECT_TRUE(has_run);
  const double own_seconds = encoder.seconds() - start;
  EXPECT_LT(own_seconds, real_seconds() - 0.04) << "its clock stood still meanwhile";
  encoder.rest();
}

}  // namespace
}  // namespace keel::test
