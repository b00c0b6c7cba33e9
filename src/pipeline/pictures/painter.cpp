#include "pipeline/pictures/painter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace keel::pictures {
namespace {

media::Picture picture_of(std::span<const float> values, Size size) {
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "the model gave pixels that are no numbers; in float16, try --dtype bfloat16");
  media::Picture picture = media::Picture::blank(size);
  std::ranges::transform(values, picture.rgb.begin(), [](float value) {
    return static_cast<std::uint8_t>(std::clamp(value * 127.5F + 128, 0.0F, 255.0F));
  });
  return picture;
}

}  // namespace

Painter::Painter(PictureModel& model, Briefing briefing, Supervision supervision, ops::Plan& plan)
    : briefing_(std::move(briefing)), graph_(model.stages(), std::move(supervision), plan) {}

bool Painter::paint(std::shared_ptr<const PictureBrief> brief, std::uint64_t seed, int count,
                    FunctionRef<void(const Progress&)> report, const std::stop_token& stop) {
  const Size size = brief->size;
  StageGraph::Flight flight(graph_, {.seed = seed, .brief = std::move(brief)}, stop);
  for (int number = 0; number < count; ++number) flight.push({.number = number});
  while (const std::optional<Packet> packet = flight.pull(/*waits=*/true)) {
    Progress progress{packet->number, packet->steps};
    if (!packet->values.empty()) progress.picture = picture_of(packet->values, size);
    report(progress);
  }
  return !stop.stop_requested();
}

}  // namespace keel::pictures
