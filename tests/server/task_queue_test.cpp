#include "server/task_queue.h"

#include <gtest/gtest.h>

#include <future>

namespace keel {
namespace {

TEST(TaskQueue, ACancelledTaskLeavesItsPlaceToAnother) {
  std::promise<void> started;
  std::promise<void> released;
  std::promise<void> ran;
  TaskQueue queue(1);
  queue.post([&] {
    started.set_value();
    released.get_future().wait();
  });
  started.get_future().wait();

  const std::stop_source client;
  EXPECT_TRUE(queue.try_post([] { ADD_FAILURE(); }, client.get_token(), 1));
  EXPECT_FALSE(queue.try_post([] { ADD_FAILURE(); }, {}, 1));
  client.request_stop();
  const bool posted = queue.try_post([&] { ran.set_value(); }, {}, 1);
  released.set_value();
  ASSERT_TRUE(posted);
  ran.get_future().wait();
}

}  // namespace
}  // namespace keel
