#include "media/audio/reader.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "media/audio/sound.h"

namespace keel::media {
namespace {

constexpr int kLowestRate = 1'000;
constexpr int kHighestRate = 768'000;
// Some programs write floats on the scale of integers. Far beyond that, powers overflow.
constexpr float kLoudest = 0x1p32F;

class Reader final : public AudioReader {
 public:
  Reader(std::unique_ptr<SoundDecoder> decoder, int rate)
      : decoder_(std::move(decoder)), rate_(rate), file_rate_(rate) {
    // Most bad files are found out here, before a reply has begun.
    if (!refill()) refuse("file", "the audio file has no samples");
  }

  std::optional<double> expected_duration() const override { return decoder_->expected_duration(); }

  std::size_t read(std::span<float> into) override {
    std::size_t done = 0;
    while (done < into.size() && (taken_ < ready_.size() || refill())) {
      const std::size_t count = std::min(into.size() - done, ready_.size() - taken_);
      std::copy_n(&ready_[taken_], count, &into[done]);
      taken_ += count;
      done += count;
    }
    return done;
  }

 private:
  bool refill() {
    ready_.clear();
    taken_ = 0;
    while (ready_.empty() && !ended_) {
      ended_ = !decoder_->next(block_);
      if (ended_) {
        change_rate(rate_);
      } else {
        take_block();
      }
    }
    return !ready_.empty();
  }

  void take_block() {
    if (block_.rate < kLowestRate || block_.rate > kHighestRate) {
      refuse("file", "the audio file's sample rate is {} Hz, but must be from {} to {}",
             block_.rate, kLowestRate, kHighestRate);
    }
    if (!std::ranges::all_of(block_.samples, [](float x) { return std::abs(x) <= kLoudest; })) {
      refuse_damaged("it has samples that are not finite, or far beyond full scale");
    }
    if (block_.rate != file_rate_) change_rate(block_.rate);
    if (resampler_) {
      resampler_->push(block_.samples, ready_);
    } else {
      ready_.insert(ready_.end(), block_.samples.begin(), block_.samples.end());
    }
  }

  void change_rate(int rate) {
    if (resampler_) resampler_->finish(ready_);
    resampler_ = rate == rate_ ? nullptr : make_resampler(rate, rate_);
    file_rate_ = rate;
  }

  std::unique_ptr<SoundDecoder> decoder_;
  std::unique_ptr<Resampler> resampler_;  // null while the two rates agree
  int rate_;
  int file_rate_;
  SoundBlock block_;
  std::vector<float> ready_;
  std::size_t taken_ = 0;
  bool ended_ = false;
};

}  // namespace

AudioBytes AudioBytes::in_memory(std::string bytes) {
  auto held = std::make_shared<const std::string>(std::move(bytes));
  return {held->size(), [held](std::uint64_t offset, std::span<std::byte> into) {
            std::memcpy(into.data(), held->data() + offset, into.size());
          }};
}

AudioBytes AudioBytes::in_file(std::shared_ptr<const File> file, std::uint64_t offset,
                               std::uint64_t size) {
  return {size, [file = std::move(file), offset](std::uint64_t at, std::span<std::byte> into) {
            file->read(offset + at, into);
          }};
}

std::unique_ptr<AudioReader> open_audio(const AudioBytes& bytes, int sample_rate) {
  if (bytes.size == 0) refuse("file", "the audio file is empty");
  std::unique_ptr<SoundDecoder> decoder = open_plain_wav(bytes);
  if (!decoder) decoder = open_with_ffmpeg(bytes);
  return std::make_unique<Reader>(std::move(decoder), sample_rate);
}

}  // namespace keel::media
