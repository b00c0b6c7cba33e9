#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "engine/supervisor.h"
#include "state/stage.h"

namespace keel {

// Runs a model's stages in turn on one thread, each on the packets of many requests. A request has
// a queue of its own before and after each stage, and is passed over while the one after is full.
// So a client that does not read holds up only itself.
class StageGraph {
  struct Route;

 public:
  // A stage takes a packet only if fewer than this wait after it.
  static constexpr std::size_t kQueuedPackets = 2;

  // One request's way through the stages, for one thread. Its end drops what is still queued.
  class Flight {
   public:
    Flight(StageGraph& graph, Conditioning conditioning, std::stop_token stop);
    Flight(const Flight&) = delete;
    ~Flight();

    bool has_room() const;
    void push(Packet packet);
    // The last stage's next packet, if there is one or, with `waits`, if one is to come. Nothing
    // comes once it is stopped. Throws if a stage has failed.
    std::optional<Packet> pull(bool waits);

   private:
    StageGraph& graph_;
    std::shared_ptr<Route> route_;
  };

  // The stages and the plan must outlive it, and it must outlive its flights.
  StageGraph(std::vector<Stage*> stages, Supervision supervision, ops::Plan& plan);

  bool healthy() const { return supervisor_.healthy(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A request's place at one stage.
  struct Stop {
    std::unique_ptr<Stage::Memory> memory;
    bool is_admitted = false;  // the first packet of its queue is
    long last_served = 0;      // as the number of a pass
  };

  struct Route {
    Conditioning conditioning;
    std::stop_token stop;
    std::vector<std::deque<Packet>> queues;  // before each stage, and after the last
    std::vector<Stop> stops;
    bool is_left = false;  // by its flight
    std::string error;
    std::condition_variable_any changed;

    bool has_ended() const { return is_left || !error.empty() || stop.stop_requested(); }
    // A packet, a failure, or that nothing is under way.
    bool has_news() const;
  };

  void stir();
  void serve(const std::stop_token& stop);
  void drop_ended();
  std::vector<std::shared_ptr<Route>> admit_all(std::size_t stage);
  std::vector<std::shared_ptr<Route>> choose_pass(std::size_t stage);
  void run_pass(std::size_t stage, const std::vector<std::shared_ptr<Route>>& routes, Lock& lock);
  // Returns why it failed, if it did.
  std::string attempt(Stage& stage, std::span<Stage::Work> pass);

  std::vector<Stage*> stages_;
  ops::Plan& plan_;
  engine::Supervisor supervisor_;
  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::list<std::shared_ptr<Route>> routes_;
  bool is_stirred_ = false;  // since the last round began, so that another may find work
  long passes_ = 0;
  std::jthread thread_;
};

}  // namespace keel
