#include "server/models/model_slot.h"

#include <exception>
#include <utility>

#include "base/log.h"

namespace keel {
namespace {

void add_engine_counts(const Engine& engine, Tally& tally) {
  const Counters counters = engine.counters();
  tally.drafted += counters.drafted;
  tally.accepted += counters.accepted;
  tally.preemptions += engine.load().preemptions;
}

}  // namespace

ModelSlot::ModelSlot(Spec spec, Model loaded)
    : spec_(std::move(spec)),
      metrics_(loaded ? loaded->metrics : std::make_shared<Metrics>()),
      model_(std::move(loaded)) {
  if (model_) note_loaded();
  if (!model_ || spec_.idle_limit) thread_ = std::thread([this] { run(); });
}

ModelSlot::~ModelSlot() {
  {
    const Lock lock(occupancy_->mutex);
    stopping_ = true;
  }
  occupancy_->changed.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ModelSlot::acquire(Use use) {
  Lock lock(occupancy_->mutex);
  if (!model_) {
    waiting_.push_back(std::move(use));
    return occupancy_->changed.notify_one();
  }
  Model leased = lease();
  lock.unlock();
  use(std::move(leased), "");
}

// The last to give one up may be the model's own thread, so it is never the one to unload.
ModelSlot::Model ModelSlot::lease() {
  ++occupancy_->leases;
  return {model_.get(), [occupancy = occupancy_](ServedModel*) {
            const Lock lock(occupancy->mutex);
            occupancy->last_used = Clock::now();
            if (--occupancy->leases == 0) occupancy->changed.notify_one();
          }};
}

void ModelSlot::note_loaded() {
  max_model_len_ = model_->max_model_len();
  if (model_->speaker) voices_ = model_->speaker->voices();
}

void ModelSlot::run() {
  Occupancy& occupancy = *occupancy_;
  Lock lock(occupancy.mutex);
  while (!stopping_) {
    if (!waiting_.empty()) {
      load(lock);
    } else if (!model_ || !spec_.idle_limit || occupancy.leases > 0) {
      occupancy.changed.wait(lock);
    } else if (const auto due = occupancy.last_used + *spec_.idle_limit; Clock::now() < due) {
      occupancy.changed.wait_until(lock, due);
    } else {
      unload(lock);
    }
  }
}

void ModelSlot::load(Lock& lock) {
  lock.unlock();
  log::info("loading {}", names().front());
  Model model;
  std::string error;
  try {
    model = spec_.load();
    model->metrics = metrics_;
  } catch (const std::exception& failure) {
    error = fmt::format("{} could not be loaded: {}", names().front(), failure.what());
    log::error("{}", error);
  }
  lock.lock();
  model_ = std::move(model);
  if (model_) note_loaded();
  std::vector<std::pair<Use, Model>> served;
  for (Use& use : std::exchange(waiting_, {})) {
    served.emplace_back(std::move(use), model_ ? lease() : nullptr);
  }
  lock.unlock();
  for (auto& [use, leased] : served) use(std::move(leased), error);
  served.clear();
  lock.lock();
}

void ModelSlot::unload(Lock& lock) {
  Model model = std::exchange(model_, nullptr);
  // Counters must not fall when their engine goes.
  if (model->engine)
    metrics_->update([&](Tally& tally) { add_engine_counts(*model->engine, tally); });
  lock.unlock();
  model.reset();
  log::info("unloaded {}, which was idle", names().front());
  lock.lock();
}

std::optional<int> ModelSlot::max_model_len() const {
  const Lock lock(occupancy_->mutex);
  return max_model_len_;
}

std::vector<std::string> ModelSlot::voices() const {
  Lock lock(occupancy_->mutex);
  const speech::VoiceList list = voices_;
  lock.unlock();
  return list.all();
}

bool ModelSlot::healthy() const {
  const Lock lock(occupancy_->mutex);
  return !model_ || model_->healthy();
}

bool ModelSlot::loading() const {
  const Lock lock(occupancy_->mutex);
  return !waiting_.empty();
}

Reading ModelSlot::read() const {
  const Lock lock(occupancy_->mutex);
  Reading reading{.name = names().front(),
                  .loaded = model_ != nullptr,
                  .running = occupancy_->leases,
                  .waiting = std::ssize(waiting_),
                  .tally = metrics_->read()};
  if (!model_ || !model_->engine) return reading;
  const Load load = model_->engine->load();
  reading.running = load.running;
  reading.waiting = load.waiting;
  if (load.pages > 0) reading.cache_share = static_cast<double>(load.pages_in_use) / load.pages;
  add_engine_counts(*model_->engine, reading.tally);
  return reading;
}

}  // namespace keel
