#include "media/audio/clip.h"

#include "base/error.h"
#include "media/audio/reader.h"

namespace keel::media {

std::vector<float> read_clip(std::string file, const ClipLimits& limits, const std::string& field) {
  const auto second = static_cast<std::size_t>(limits.sample_rate);
  const auto seconds = [&](const std::vector<float>& samples) {
    return static_cast<double>(samples.size()) / limits.sample_rate;
  };
  std::vector<float> samples;
  try {
    const auto reader = open_audio(AudioBytes::in_memory(std::move(file)), limits.sample_rate);
    for (std::size_t read = second; read == second && seconds(samples) <= limits.longest;) {
      samples.resize(samples.size() + second);
      read = reader->read(std::span(samples).last(second));
      samples.resize(samples.size() - second + read);
    }
  } catch (const InvalidRequest& error) {
    refuse(field, "{}: {}", field, error.what());
  }
  if (seconds(samples) > limits.longest)
    refuse(field, "{} lasts longer than the limit of {} s", field, limits.longest);
  if (seconds(samples) < limits.shortest)
    refuse(field, "{} lasts {:.2f} s, but must last {} s", field, seconds(samples),
           limits.shortest);
  return samples;
}

}  // namespace keel::media
