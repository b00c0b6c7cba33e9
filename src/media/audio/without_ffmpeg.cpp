#include "media/audio/sound.h"

namespace keel::media {
namespace {

constexpr std::string_view kWhy = "this program was built with KEEL_FFMPEG=OFF";

}  // namespace

std::unique_ptr<SoundDecoder> open_with_ffmpeg(const AudioBytes&) { refuse_without_ffmpeg(kWhy); }

std::unique_ptr<SoundEncoder> encode_with_ffmpeg(AudioFormat, int, bool, std::string&) {
  refuse_without_ffmpeg(kWhy);
}

std::unique_ptr<Resampler> make_resampler(int, int) { refuse_without_ffmpeg(kWhy); }

}  // namespace keel::media
