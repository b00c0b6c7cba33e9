#include "state/diffusion_stage.h"

#include "base/error.h"
#include "ops/noise.h"

namespace keel {

struct DiffusionStage::Walk final : Memory {
  static Walk& of(const Work& work) { return static_cast<Walk&>(*work.memory); }

  std::unique_ptr<Path> path;
  int step = 0;
  std::vector<float> values;
};

bool DiffusionStage::admit(const Conditioning& conditioning, const Packet& packet,
                           std::unique_ptr<Memory>& memory) {
  auto walk = std::make_unique<Walk>();
  walk->path = plan(conditioning, packet);
  if (!walk->path) return false;
  require(walk->path->times.size() >= 2, "a diffusion needs at least one step");
  memory = std::move(walk);
  return true;
}

void DiffusionStage::run(std::span<Work> pass) {
  std::vector<Point> points;
  for (const Work& work : pass) {
    Walk& walk = Walk::of(work);
    for (int row = 0; walk.step == 0 && row < walk.path->rows; ++row) {
      const std::uint64_t key = ops::noise_key(work.conditioning->seed, work.input.number, row);
      for (int i = 0; i < columns_; ++i) walk.values.push_back(ops::normal_noise(key, i));
    }
    points.push_back({work, *walk.path, walk.step, walk.values});
  }
  const std::vector<float> found = velocities(points);
  std::span left(found);
  for (Work& work : pass) {
    const std::size_t count = Walk::of(work).values.size();
    advance(work, left.first(count));
    left = left.subspan(count);
  }
}

void DiffusionStage::advance(Work& work, std::span<const float> velocity) const {
  Walk& walk = Walk::of(work);
  const Path& path = *walk.path;
  const int steps = static_cast<int>(path.times.size()) - 1;
  const auto moved_to = [&](float time) {
    std::vector<float> values = walk.values;
    const float interval = time - path.times[walk.step];
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += interval * velocity[i];
    return values;
  };
  Packet packet{
      .number = work.input.number, .rows_before = work.input.rows_before, .steps = walk.step + 1};
  work.goes_on = packet.steps < steps;
  packet.is_last = !work.goes_on && work.input.is_last;
  const int shown = path.previews.value_or(0) + 1;
  if (packet.steps * shown / steps > walk.step * shown / steps) {
    packet.rows = path.rows;
    packet.values = moved_to(path.times.back());
  }
  if (path.previews || !work.goes_on) work.outputs.push_back(std::move(packet));
  walk.values = moved_to(path.times[walk.step + 1]);
  ++walk.step;
  if (!work.goes_on) walk.path.reset();
}

}  // namespace keel
