#include "pipeline/stage_graph.h"

#include <algorithm>

#include "base/error.h"
#include "ops/plan.h"

namespace keel {

bool StageGraph::Route::is_ready_for(std::size_t stage) const {
  return error.empty() && !stop.stop_requested() && !queues[stage].empty() &&
         queues[stage + 1].size() < kQueuedPackets;
}

StageGraph::Flight::Flight(StageGraph& graph, const Conditioning& conditioning,
                           std::stop_token stop)
    : graph_(graph), route_(std::make_shared<Route>()) {
  route_->conditioning = conditioning;
  route_->stop = std::move(stop);
  route_->queues.resize(graph.stages_.size() + 1);
  route_->last_served.resize(graph.stages_.size());
  const Lock lock(graph_.mutex_);
  graph_.routes_.push_back(route_);
}

StageGraph::Flight::~Flight() {
  const Lock lock(graph_.mutex_);
  graph_.routes_.remove(route_);
}

bool StageGraph::Flight::has_room() const {
  const Lock lock(graph_.mutex_);
  return route_->queues.front().size() < kQueuedPackets;
}

void StageGraph::Flight::push(Packet packet) {
  const Lock lock(graph_.mutex_);
  route_->queues.front().push_back(std::move(packet));
  graph_.has_work_.notify_one();
}

std::optional<Packet> StageGraph::Flight::pull(bool waits) {
  Lock lock(graph_.mutex_);
  Route& route = *route_;
  std::deque<Packet>& done = route.queues.back();
  route.changed.wait(lock, route.stop, [&] {
    const bool is_drained =
        !route.is_running && std::ranges::all_of(route.queues, &std::deque<Packet>::empty);
    return !waits || !done.empty() || !route.error.empty() || is_drained;
  });
  require(route.error.empty(), "{}", route.error);
  if (done.empty() || route.stop.stop_requested()) return std::nullopt;
  Packet packet = std::move(done.front());
  done.pop_front();
  graph_.has_work_.notify_one();
  return packet;
}

StageGraph::StageGraph(std::vector<Stage*> stages, Supervision supervision, ops::Plan& plan)
    : stages_(std::move(stages)),
      plan_(plan),
      supervisor_(std::move(supervision), &plan),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void StageGraph::serve(const std::stop_token& stop) {
  const auto has_work = [&] {
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      if (std::ranges::any_of(routes_,
                              [&](const auto& route) { return route->is_ready_for(stage); }))
        return true;
    }
    return false;
  };
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!has_work()) supervisor_.rest();
    if (!has_work_.wait(lock, stop, has_work)) break;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      if (const std::vector routes = choose_pass(stage); !routes.empty())
        run_pass(stage, routes, lock);
    }
  }
  supervisor_.rest();
}

// Those that have waited longest go first, and a request's first packet before all.
auto StageGraph::choose_pass(std::size_t stage) const -> std::vector<std::shared_ptr<Route>> {
  std::vector<std::shared_ptr<Route>> ready(routes_.begin(), routes_.end());
  std::erase_if(ready, [&](const auto& route) { return !route->is_ready_for(stage); });
  std::ranges::stable_sort(ready, {}, [&](const auto& route) { return route->last_served[stage]; });
  std::size_t count = 0;
  for (int rows = 0; count < ready.size(); ++count) {
    rows += ready[count]->queues[stage].front().rows;
    if (count > 0 && rows > stages_[stage]->max_rows()) break;
  }
  ready.resize(count);
  return ready;
}

void StageGraph::run_pass(std::size_t stage, const std::vector<std::shared_ptr<Route>>& routes,
                          Lock& lock) {
  std::vector<Stage::Work> pass;
  ++passes_;
  for (const auto& route : routes) {
    pass.push_back({&route->conditioning, std::move(route->queues[stage].front())});
    route->queues[stage].pop_front();
    route->last_served[stage] = passes_;
    route->is_running = true;
  }
  lock.unlock();
  const std::string failure = attempt(*stages_[stage], pass);
  lock.lock();
  for (std::size_t i = 0; i < routes.size(); ++i) {
    Route& route = *routes[i];
    route.is_running = false;
    route.error = failure.empty() ? pass[i].error : failure;
    std::ranges::move(pass[i].outputs, std::back_inserter(route.queues[stage + 1]));
    route.changed.notify_one();
  }
}

std::string StageGraph::attempt(Stage& stage, std::span<Stage::Work> pass) {
  if (!supervisor_.healthy()) return supervisor_.failure();
  try {
    supervisor_.before_step(false);
    require(pass[0].input.rows <= stage.max_rows(), "a packet has more rows than its stage takes");
    stage.run(pass);
    return {};
  } catch (const std::exception& error) {
    try {
      plan_.backend().device().synchronize();
    } catch (const std::exception& lasting) {
      supervisor_.fail(lasting.what());
    }
    return error.what();
  }
}

}  // namespace keel
