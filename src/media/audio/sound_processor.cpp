#include "media/audio/sound_processor.h"

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "media/audio/clip.h"

namespace keel::media {

SoundProcessor::Prepared SoundProcessor::prepare(std::string file, const std::string& field) const {
  const std::vector samples =
      read_clip(std::move(file), {LogMel::kSampleRate, 0.1, kMostChunks}, field);
  const int frames = static_cast<int>(samples.size()) / LogMel::kHop;
  std::vector<float> features(std::size_t{1} * frames * mel.bins());
  mel.compute(samples, features);
  const std::span bytes = std::as_bytes(std::span(features));
  return {tokens_for(frames), {bytes.begin(), bytes.end()}};
}

std::optional<SoundProcessor> read_sound_processor(const Checkpoint& checkpoint) {
  constexpr int kMostBins = 512;
  if (checkpoint.settings().text("model_type", "") != "qwen3_omni_moe") return std::nullopt;
  const Config thinker = checkpoint.settings().section("thinker_config");
  const Config audio = thinker.section("audio_config");
  const int bins = audio.size("num_mel_bins", 128);
  if (bins > kMostBins) audio.reject("num_mel_bins", "too many");
  return SoundProcessor{LogMel(bins), thinker.index("audio_token_id")};
}

}  // namespace keel::media
