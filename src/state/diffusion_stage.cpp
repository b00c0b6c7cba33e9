#include "state/diffusion_stage.h"

#include "base/error.h"
#include "ops/noise.h"

namespace keel {

struct DiffusionStage::Path final : Memory {
  std::vector<float> times;
  std::size_t step = 0;
  std::vector<float> values;
};

bool DiffusionStage::admit(const Conditioning& conditioning, const Packet& packet,
                           std::unique_ptr<Memory>& memory) {
  auto path = std::make_unique<Path>();
  path->times = times(conditioning, packet);
  require(path->times.size() >= 2, "a diffusion needs at least one step");
  memory = std::move(path);
  return true;
}

void DiffusionStage::run(std::span<Work> pass) {
  std::vector<Point> points;
  for (const Work& work : pass) {
    auto& path = static_cast<Path&>(*work.memory);
    for (int row = 0; path.step == 0 && row < work.input.rows; ++row) {
      const std::uint64_t key = ops::noise_key(work.conditioning->seed, work.input.number, row);
      for (int i = 0; i < columns_; ++i) path.values.push_back(ops::normal_noise(key, i));
    }
    points.push_back({work, path.times[path.step], path.values});
  }
  const std::vector<float> found = velocities(points);
  auto velocity = found.begin();
  for (Work& work : pass) {
    auto& path = static_cast<Path&>(*work.memory);
    const float interval = path.times[path.step + 1] - path.times[path.step];
    for (float& value : path.values) value += interval * *velocity++;
    work.goes_on = ++path.step + 1 < path.times.size();
    if (work.goes_on) continue;
    work.outputs.push_back({.number = work.input.number,
                            .rows = work.input.rows,
                            .values = std::move(path.values),
                            .is_last = work.input.is_last});
  }
}

}  // namespace keel
