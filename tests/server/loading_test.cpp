#include <gmock/gmock.h>

#include <future>
#include <semaphore>

#include "base/error.h"
#include "server/api.h"
#include "server/http_wire.h"

namespace keel {
namespace {

// One request to an Api, with no socket.
class Exchange {
 public:
  Exchange(Api& api, http::Request request) { api.handle(std::move(request), outbox_); }

  // Empty if none comes.
  std::string reply() {
    std::string bytes;
    if (woken_->try_acquire_for(std::chrono::seconds(60))) outbox_->take(bytes);
    return bytes;
  }

 private:
  std::shared_ptr<std::binary_semaphore> woken_ = std::make_shared<std::binary_semaphore>(0);
  std::shared_ptr<http::Outbox> outbox_ =
      std::make_shared<http::Outbox>(http::Framing{}, [woken = woken_] { woken->release(); });
};

http::Request asking_for(std::string_view model) {
  return {.method = "POST", .path = "/tokenize", .body = fmt::format(R"({{"model":"{}"}})", model)};
}

std::unique_ptr<ModelSlot> failing_after(const std::string& name, std::function<void()> wait) {
  const auto load = [wait = std::move(wait)]() -> ModelSlot::Model {
    wait();
    fail("no weights");
  };
  return std::make_unique<ModelSlot>(ModelSlot::Spec{.names = {name}, .load = load}, nullptr);
}

TEST(Loading, HoldsUpOnlyTheRequestsForThatModel) {
  using testing::ContainsRegex;
  std::promise<void> go_on;
  Catalog models;
  models.push_back(failing_after("slow", [told = go_on.get_future().share()] { told.wait(); }));
  models.push_back(failing_after("quick", [] {}));
  Api api(std::move(models), {});

  // More than there are threads to parse requests.
  constexpr int kWaiting = 20;
  std::vector<Exchange> waiting;
  waiting.reserve(kWaiting);
  for (int i = 0; i < kWaiting; ++i) waiting.emplace_back(api, asking_for("slow"));
  EXPECT_THAT(Exchange(api, asking_for("quick")).reply(), ContainsRegex("503.*quick could not"));
  EXPECT_THAT(Exchange(api, {.method = "GET", .path = "/health"}).reply(), ContainsRegex("200 OK"));
  EXPECT_THAT(Exchange(api, {.method = "GET", .path = "/metrics"}).reply(),
              ContainsRegex(R"(num_requests_waiting.engine="0",model_name="slow". [1-9])"));

  go_on.set_value();
  for (Exchange& each : waiting) {
    EXPECT_THAT(each.reply(), ContainsRegex("503.*slow could not be loaded: no weights"));
  }
}

}  // namespace
}  // namespace keel
