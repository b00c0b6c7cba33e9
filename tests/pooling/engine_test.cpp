#include <gmock/gmock.h>

#include <future>
#include <semaphore>

#include "base/error.h"
#include "engine/pooling/pooling_engine.h"

namespace keel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<float>;

constexpr Token kPoison = 99;

// Answers with each input's first token and length. Its first step waits to be released.
class ToyModel final : public PoolingModel {
 public:
  const PoolingInfo& info() const override { return info_; }

  Values run(std::span<const PoolingInput> inputs) const override {
    if (steps.empty()) {
      entered.release();
      released.acquire();
    }
    std::vector<Token>& step = steps.emplace_back();
    Values values;
    for (const PoolingInput& input : inputs) {
      require(input.tokens[0] != kPoison, "the device fell over");
      step.push_back(input.tokens[0]);
      values.push_back(static_cast<float>(input.tokens[0]));
      values.push_back(static_cast<float>(input.size()));
    }
    return values;
  }

  mutable std::binary_semaphore entered{0};
  mutable std::binary_semaphore released{0};
  mutable std::vector<std::vector<Token>> steps;

 private:
  PoolingInfo info_{.vocabulary = 100,
                    .token_types = 1,
                    .context = 20,
                    .outputs = 2,
                    .step_inputs = 3,
                    .step_tokens = 10};
};

class Pooling : public testing::Test {
 protected:
  using Steps = std::vector<std::vector<Token>>;

  // An input of `length` for each of `tokens`. The future is invalid if the backlog is full.
  std::future<Values> submit(
      const std::vector<Token>& tokens, int length = 1,
      std::function<bool()> abandoned = [] { return false; }) {
    const auto promise = std::make_shared<std::promise<Values>>();
    std::future<Values> future = promise->get_future();
    PoolingRequest request{
        {}, std::move(abandoned), [promise](Values values, const std::string& error) {
          if (error.empty()) return promise->set_value(std::move(values));
          promise->set_exception(std::make_exception_ptr(Error(error)));
        }};
    for (const Token token : tokens) {
      request.inputs.push_back({std::vector(length, token), std::vector(length, 0)});
    }
    return engine_.submit(std::move(request)) ? std::move(future) : std::future<Values>();
  }

  ToyModel model_;
  PoolingEngine engine_{model_, 400};
};

TEST_F(Pooling, SmallRequestsShareTheNextStepWithALargeOne) {
  auto large = submit({1, 2, 3, 4, 5, 6, 7, 8});
  model_.entered.acquire();
  auto first = submit({20}, 2);
  auto second = submit({30, 31});
  model_.released.release();
  EXPECT_THAT(first.get(), ElementsAre(20, 2));
  EXPECT_THAT(second.get(), ElementsAre(30, 1, 31, 1));
  EXPECT_THAT(large.get(), ElementsAre(1, 1, 2, 1, 3, 1, 4, 1, 5, 1, 6, 1, 7, 1, 8, 1));
  EXPECT_EQ(model_.steps, (Steps{{1, 2, 3}, {4, 20, 30}, {5, 31, 6}, {7, 8}}));
}

TEST_F(Pooling, AnInputLongerThanAStepRunsAloneInItsTurn) {
  auto shorter = submit({1, 2, 3, 4, 5}, 4);
  model_.entered.acquire();
  auto longer = submit({20}, 20);
  model_.released.release();
  EXPECT_THAT(longer.get(), ElementsAre(20, 20));
  shorter.get();
  EXPECT_EQ(model_.steps, (Steps{{1, 2}, {3}, {20}, {4, 5}}));
}

TEST_F(Pooling, AnAbandonedRequestStopsAndGivesItsRoomBack) {
  std::atomic<bool> left = false;
  auto large = submit(std::vector<Token>(30, 1), 1, [&] { return left.load(); });
  model_.entered.acquire();
  EXPECT_FALSE(submit({20}).valid());
  left = true;
  model_.released.release();
  EXPECT_THROW(large.get(), std::future_error);
  EXPECT_THAT(submit({30}).get(), ElementsAre(30, 1));
  EXPECT_EQ(model_.steps, (Steps{{1, 1, 1}, {30}}));
}

TEST_F(Pooling, WhatARequestHoldsForItsReplyFillsTheBacklog) {
  EXPECT_TRUE(engine_.submit({{{{1}, {0}}}, [] { return false; }, [](auto&&, auto&&) {}, 400}));
  model_.entered.acquire();
  EXPECT_FALSE(submit({20}).valid());
  model_.released.release();
}

TEST_F(Pooling, AFailedDeviceFailsEveryRequest) {
  model_.released.release();
  for (const Token token : {kPoison, 1}) {
    auto result = submit({token, 2, 3, 4});
    result.wait();
    EXPECT_THAT([&] { result.get(); }, testing::ThrowsMessage<Error>(HasSubstr("fell over")));
  }
  EXPECT_FALSE(engine_.healthy());
}

TEST_F(Pooling, RefusesWhatTheModelCannotRun) {
  EXPECT_THROW(submit({1}, 0), InvalidRequest);
  EXPECT_THROW(submit({1}, 21), InvalidRequest);
  EXPECT_THROW(submit({100}), InvalidRequest);
  EXPECT_THROW(engine_.check({{1}, {1}}, "input"), InvalidRequest);
}

}  // namespace
}  // namespace keel
