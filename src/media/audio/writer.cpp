#include "media/audio/writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "media/audio/sound.h"

namespace keel::media {
namespace {

constexpr int kUsualRate = 24'000;
constexpr std::uint32_t kHeaderBytes = 44;

struct FormatNames {
  std::string_view name;
  std::string_view media_type;
};

// In the order of AudioFormat.
constexpr FormatNames kFormatNames[] = {{"mp3", "audio/mpeg"}, {"opus", "audio/ogg"},
                                        {"aac", "audio/aac"},  {"flac", "audio/flac"},
                                        {"wav", "audio/wav"},  {"pcm", "audio/pcm"}};

int rate_for(AudioFormat format, int given) {
  constexpr int kCoded[] = {16'000, 22'050, 24'000, 32'000, 44'100, 48'000};
  if (format == AudioFormat::pcm || format == AudioFormat::opus) return kUsualRate;
  return states_length(format) || std::ranges::count(kCoded, given) > 0 ? given : kUsualRate;
}

class PlainEncoder final : public SoundEncoder {
 public:
  PlainEncoder(bool has_header, int rate, bool is_streamed, std::string& out)
      : rate_(rate), completes_header_(has_header && !is_streamed), out_(out) {
    if (has_header) out_ = wav_header(rate, std::nullopt);
  }

  void push(std::span<const std::int16_t> samples) override {
    out_.append(reinterpret_cast<const char*>(samples.data()), samples.size_bytes());
  }

  void finish() override {
    if (completes_header_)
      out_.replace(0, kHeaderBytes, wav_header(rate_, out_.size() - kHeaderBytes));
  }

 private:
  int rate_;
  bool completes_header_;
  std::string& out_;
};

class ResamplingWriter final : public AudioWriter {
 public:
  ResamplingWriter(AudioFormat format, int given_rate, bool is_streamed)
      : is_streamed_(is_streamed) {
    const int rate = rate_for(format, given_rate);
    if (rate != given_rate) resampler_ = make_resampler(given_rate, rate);
    encoder_ =
        format == AudioFormat::wav || format == AudioFormat::pcm
            ? std::make_unique<PlainEncoder>(format == AudioFormat::wav, rate, is_streamed, bytes_)
            : encode_with_ffmpeg(format, rate, is_streamed, bytes_);
  }

  std::string push(std::span<const float> samples) override {
    std::vector<float> resampled;
    if (resampler_) resampler_->push(samples, resampled);
    encode(resampler_ ? resampled : samples);
    return is_streamed_ ? std::exchange(bytes_, {}) : "";
  }

  std::string finish() override {
    std::vector<float> rest;
    if (resampler_) resampler_->finish(rest);
    encode(rest);
    encoder_->finish();
    return std::exchange(bytes_, {});
  }

 private:
  void encode(std::span<const float> samples) const {
    std::vector<std::int16_t> whole(samples.size());
    std::ranges::transform(samples, whole.begin(), [](float sample) {
      return static_cast<std::int16_t>(std::lrint(32767 * std::clamp(sample, -1.0F, 1.0F)));
    });
    if (!whole.empty()) encoder_->push(whole);
  }

  bool is_streamed_;
  std::string bytes_;
  std::unique_ptr<Resampler> resampler_;
  std::unique_ptr<SoundEncoder> encoder_;
};

}  // namespace

std::string wav_header(int rate, std::optional<std::uint32_t> bytes) {
  const auto word = [](std::uint32_t value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  constexpr std::uint32_t kIntegersInOneChannel = 0x0001'0001;
  constexpr std::uint32_t kTwoBytesOf16Bits = 0x0010'0002;
  return "RIFF" + word(bytes ? *bytes + kHeaderBytes - 8 : ~0U) + "WAVEfmt " + word(16) +
         word(kIntegersInOneChannel) + word(rate) + word(2 * rate) + word(kTwoBytesOf16Bits) +
         "data" + word(bytes.value_or(~0U));
}

std::optional<AudioFormat> audio_format_named(std::string_view name) {
  const FormatNames* found = std::ranges::find(kFormatNames, name, &FormatNames::name);
  if (found == std::end(kFormatNames)) return std::nullopt;
  return static_cast<AudioFormat>(found - kFormatNames);
}

std::string_view media_type_of(AudioFormat format) {
  return kFormatNames[static_cast<int>(format)].media_type;
}

std::unique_ptr<AudioWriter> open_writer(AudioFormat format, int sample_rate,
                                         bool is_streamed) try {
  return std::make_unique<ResamplingWriter>(format, sample_rate, is_streamed);
} catch (const InvalidRequest&) {
  refuse("response_format", "{} needs FFmpeg's libraries, which this server lacks; wav does not",
         kFormatNames[static_cast<int>(format)].name);
}

}  // namespace keel::media
