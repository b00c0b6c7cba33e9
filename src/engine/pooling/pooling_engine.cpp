#include "engine/pooling/pooling_engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace keel {

PoolingEngine::PoolingEngine(const PoolingModel& model, std::size_t backlog_bytes,
                             Supervision supervision, ops::Plan* plan)
    : model_(model),
      backlog_limit_(backlog_bytes),
      supervisor_(std::move(supervision), plan),
      thread_([this] { serve(); }) {}

PoolingEngine::~PoolingEngine() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_one();
  thread_.join();
}

void PoolingEngine::check(const PoolingInput& input, const std::string& field) const {
  if (input.size() == 0 || input.size() > info().context) {
    refuse(field, "{} has {} tokens, but must have 1 to {}", field, input.size(), info().context);
  }
  require(input.types.size() == input.tokens.size(), "{} lacks a type for each token", field);
  const auto expect_below = [&](const std::vector<int>& ids, int count, std::string_view what) {
    const auto bad = std::ranges::find_if(ids, [&](int id) { return id < 0 || id >= count; });
    if (bad == ids.end()) return;
    refuse(field, "{} has the {} {}, but the model has only {} of them", field, what, *bad, count);
  };
  expect_below(input.tokens, info().vocabulary, "token");
  expect_below(input.types, info().token_types, "token type");
}

bool PoolingEngine::submit(PoolingRequest request) {
  require(!request.inputs.empty(), "a request needs an input");
  std::size_t bytes = request.held_bytes;
  for (const PoolingInput& input : request.inputs) {
    check(input, "input");
    bytes += (sizeof(Token) + sizeof(int)) * input.size() + sizeof(float) * info().outputs;
  }
  const std::lock_guard lock(mutex_);
  if (backlog_ >= backlog_limit_) return false;
  backlog_ += bytes;
  arrivals_.push_back({std::move(request), bytes});
  posted_.notify_one();
  return true;
}

bool PoolingEngine::collect() {
  std::unique_lock lock(mutex_);
  if (open_.empty() && arrivals_.empty()) supervisor_.rest();
  posted_.wait(lock, [this] { return stopping_ || !open_.empty() || !arrivals_.empty(); });
  open_.splice(open_.end(), arrivals_);
  return !stopping_;
}

void PoolingEngine::serve() {
  while (collect()) {
    try {
      supervisor_.before_step(/*has_streams=*/false);
      if (healthy()) step();
    } catch (const std::exception& error) {
      supervisor_.fail(error.what());
    }
    if (!healthy()) fail_all(supervisor_.failure());
  }
  supervisor_.rest();
  fail_all("the server is shutting down");
}

void PoolingEngine::step() {
  open_.remove_if([this](const Job& job) {
    const bool abandoned = job.request.abandoned();
    if (abandoned) backlog_ -= job.bytes;
    return abandoned;
  });

  std::vector<PoolingInput> inputs;
  std::vector<Job*> owners;
  int tokens = 0;
  // A job whose inputs are all taken stays where it is, so those end up before `turn`.
  auto turn = open_.begin();
  while (turn != open_.end() && std::ssize(inputs) < info().step_inputs) {
    PoolingInput& input = turn->request.inputs[turn->taken];
    tokens += input.size();
    if (!inputs.empty() && tokens > info().step_tokens) break;
    inputs.push_back(std::move(input));
    owners.push_back(&*turn);
    if (++turn->taken == turn->request.inputs.size()) {
      ++turn;
    } else if (std::next(turn) != open_.end()) {
      open_.splice(open_.end(), open_, turn++);
    }
  }
  if (inputs.empty()) return;

  const std::vector<float> values = model_.run(inputs);
  auto next = values.begin();
  for (Job* owner : owners) {
    owner->values.insert(owner->values.end(), next, next + info().outputs);
    next += info().outputs;
  }
  for (; open_.begin() != turn; open_.pop_front()) {
    Job& job = open_.front();
    backlog_ -= job.bytes;
    job.request.finish(std::move(job.values), "");
  }
}

void PoolingEngine::fail_all(const std::string& error) {
  for (const Job& job : std::exchange(open_, {})) {
    backlog_ -= job.bytes;
    job.request.finish({}, error);
  }
}

}  // namespace keel
