#include "models/qwen_image/crew.h"

#include <exception>

#include "base/error.h"
#include "base/log.h"

namespace keel::models::qwen_image {
namespace {

enum class Order { seat, predict, end };

}  // namespace

// On the way out of a failure, one of them may have stopped listening.
Crew::~Crew() {
  if (links_ == nullptr || links_->place().rank > 0) return;
  if (!is_in_step_ || std::uncaught_exceptions() > 0) return;
  try {
    links_->stop_watching();
    Message().put(Order::end).send(*links_);
    links_->close();
  } catch (const std::exception& error) {
    log::warning("{}", error.what());
  }
}

// A call that fails part of the way leaves the ranks out of step for good.
void Crew::together(FunctionRef<Message()> order, FunctionRef<void()> own_part) {
  if (links_ == nullptr) return own_part();
  require(std::exchange(is_in_step_, false), "the ranks are out of step after a failure");
  order().send(*links_);
  own_part();
  is_in_step_ = true;
}

void Crew::seat(int seat, Scene scene) {
  const auto order = [&] {
    Message message;
    message.put(Order::seat).put(seat).put_all(scene.grids).put_all(scene.references);
    message.put_all(scene.times).put(scene.texts.size());
    for (const std::vector<float>& text : scene.texts) message.put_all(text);
    return message;
  };
  together(order, [&] { transformer_.seat(seat, std::move(scene)); });
}

std::vector<std::vector<float>> Crew::predict(std::span<const Query> queries) {
  const auto order = [&] {
    Message message;
    message.put(Order::predict).put(queries.size());
    for (const auto& [seat, step, patches] : queries) message.put(seat).put(step).put_all(patches);
    return message;
  };
  std::vector<std::vector<float>> velocities;
  together(order, [&] { velocities = transformer_.predict(queries); });
  return velocities;
}

void Crew::follow() {
  while (true) {
    Message message = Message::receive(*links_, 0);
    const auto order = message.take<Order>();
    if (order == Order::end) return;
    if (order == Order::seat) {
      const auto seat = message.take<int>();
      Scene scene{.grids = message.take_all<Size>(),
                  .references = message.take_all<float>(),
                  .times = message.take_all<float>()};
      scene.texts.resize(message.take<std::size_t>());
      for (std::vector<float>& text : scene.texts) text = message.take_all<float>();
      transformer_.seat(seat, std::move(scene));
    } else {
      std::vector<Query> queries(message.take<std::size_t>());
      for (Query& query : queries)
        query = {message.take<int>(), message.take<int>(), message.take_all<float>()};
      transformer_.predict(queries);
    }
  }
}

}  // namespace keel::models::qwen_image
