#include "pipeline/stage_graph.h"

#include <algorithm>

#include "base/error.h"
#include "ops/plan.h"

namespace keel {

bool StageGraph::Route::has_news() const {
  return !queues.back().empty() || !error.empty() ||
         std::ranges::all_of(queues, &std::deque<Packet>::empty);
}

StageGraph::Flight::Flight(StageGraph& graph, Conditioning conditioning, std::stop_token stop)
    : graph_(graph), route_(std::make_shared<Route>()) {
  route_->conditioning = std::move(conditioning);
  route_->stop = std::move(stop);
  route_->queues.resize(graph.stages_.size() + 1);
  route_->stops.resize(graph.stages_.size());
  const Lock lock(graph_.mutex_);
  graph_.routes_.push_back(route_);
}

StageGraph::Flight::~Flight() {
  const Lock lock(graph_.mutex_);
  route_->is_left = true;
  graph_.stir();
}

bool StageGraph::Flight::has_room() const {
  const Lock lock(graph_.mutex_);
  return route_->queues.front().size() < kQueuedPackets;
}

void StageGraph::Flight::push(Packet packet) {
  const Lock lock(graph_.mutex_);
  route_->queues.front().push_back(std::move(packet));
  graph_.stir();
}

std::optional<Packet> StageGraph::Flight::pull(bool waits) {
  Lock lock(graph_.mutex_);
  Route& route = *route_;
  std::deque<Packet>& done = route.queues.back();
  route.changed.wait(lock, route.stop, [&] { return !waits || route.has_news(); });
  require(route.error.empty(), "{}", route.error);
  if (done.empty() || route.stop.stop_requested()) return std::nullopt;
  Packet packet = std::move(done.front());
  done.pop_front();
  graph_.stir();
  return packet;
}

StageGraph::StageGraph(std::vector<Stage*> stages, Supervision supervision, ops::Plan& plan)
    : stages_(std::move(stages)),
      plan_(plan),
      supervisor_(std::move(supervision), &plan),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void StageGraph::stir() {
  is_stirred_ = true;
  has_work_.notify_one();
}

void StageGraph::serve(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    is_stirred_ = false;
    const long passes = passes_;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      drop_ended();
      if (const std::vector routes = choose_pass(stage); !routes.empty())
        run_pass(stage, routes, lock);
    }
    if (passes_ != passes) continue;
    supervisor_.rest();
    has_work_.wait(lock, stop, [&] { return is_stirred_; });
  }
  supervisor_.rest();
}

// Their room may be what an earlier stage waits for.
void StageGraph::drop_ended() {
  routes_.remove_if([&](const std::shared_ptr<Route>& route) {
    if (!route->has_ended()) return false;
    route->stops.clear();
    is_stirred_ = true;
    return true;
  });
}

// While one waits for room, those that are new to the stage wait behind it.
auto StageGraph::admit_all(std::size_t stage) -> std::vector<std::shared_ptr<Route>> {
  std::vector<std::shared_ptr<Route>> ready;
  bool is_full = false;
  for (const std::shared_ptr<Route>& route : routes_) {
    Stop& stop = route->stops[stage];
    if (route->queues[stage].empty() || route->queues[stage + 1].size() >= kQueuedPackets) continue;
    if (is_full && !stop.is_admitted && stop.last_served == 0) continue;
    try {
      if (!stop.is_admitted) {
        stop.is_admitted =
            stages_[stage]->admit(route->conditioning, route->queues[stage].front(), stop.memory);
      }
      is_full |= !stop.is_admitted;
    } catch (const std::exception& error) {
      route->error = error.what();
      route->changed.notify_one();
    }
    if (stop.is_admitted) ready.push_back(route);
  }
  return ready;
}

// Those that have waited longest go first, and a request's first packet before all.
auto StageGraph::choose_pass(std::size_t stage) -> std::vector<std::shared_ptr<Route>> {
  std::vector<std::shared_ptr<Route>> ready = admit_all(stage);
  std::ranges::stable_sort(ready, {},
                           [&](const auto& route) { return route->stops[stage].last_served; });
  std::size_t count = 0;
  for (int rows = 0; count < ready.size(); ++count) {
    rows += stages_[stage]->rows_of(ready[count]->queues[stage].front());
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
    Stop& stop = route->stops[stage];
    // The packet keeps its place in the queue, since it may go on.
    pass.push_back(
        {&route->conditioning, std::move(route->queues[stage].front()), stop.memory.get()});
    stop.last_served = passes_;
  }
  lock.unlock();
  const std::string failure = attempt(*stages_[stage], pass);
  lock.lock();
  for (std::size_t i = 0; i < routes.size(); ++i) {
    Route& route = *routes[i];
    Stage::Work& work = pass[i];
    route.error = failure.empty() ? work.error : failure;
    route.stops[stage].is_admitted = work.goes_on;
    if (work.goes_on) {
      route.queues[stage].front() = std::move(work.input);
    } else {
      route.queues[stage].pop_front();
    }
    std::ranges::move(work.outputs, std::back_inserter(route.queues[stage + 1]));
    if (route.has_news()) route.changed.notify_one();
  }
}

std::string StageGraph::attempt(Stage& stage, std::span<Stage::Work> pass) {
  if (!supervisor_.healthy()) return supervisor_.failure();
  try {
    supervisor_.before_step(false);
    require(stage.rows_of(pass[0].input) <= stage.max_rows(),
            "a packet has more rows than its stage takes");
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
