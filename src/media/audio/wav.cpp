#include <algorithm>
#include <array>

#include "media/audio/mix.h"
#include "media/audio/sound.h"

namespace keel::media {
namespace {

constexpr std::size_t kBlockBytes = 1 << 16;

// The start of a "fmt " chunk.
struct Format {
  std::uint16_t tag;
  std::uint16_t channels;
  std::uint32_t rate;
  std::uint32_t bytes_per_second;
  std::uint16_t frame_bytes;
  std::uint16_t bits;
  std::array<std::uint16_t, 4> extension;
  std::uint16_t extended_tag;
};

struct Chunk {
  std::array<char, 4> name;
  std::uint32_t size;

  bool is(std::string_view other) const { return other == std::string_view(name.data(), 4); }
};

// Zero where `most` or the file's end cuts it short.
template <class T>
T read_at(const AudioBytes& bytes, std::uint64_t offset, std::uint64_t most = sizeof(T)) {
  T value{};
  const auto size = std::min<std::uint64_t>({sizeof value, most, bytes.size - offset});
  bytes.read(offset, std::as_writable_bytes(std::span(&value, 1)).first(size));
  return value;
}

std::optional<SampleType> sample_type(const Format& format) {
  constexpr int kInteger = 1;
  constexpr int kFloat = 3;
  constexpr int kExtended = 0xFFFE;
  const int tag = format.tag == kExtended ? format.extended_tag : format.tag;
  const std::uint32_t frame_bits = std::uint32_t{format.channels} * format.bits;
  if (format.channels == 0 || format.frame_bytes != frame_bits / 8) return {};
  if (tag == kInteger && format.bits == 8) return SampleType::u8;
  if (tag == kInteger && format.bits == 16) return SampleType::s16;
  if (tag == kInteger && format.bits == 24) return SampleType::s24;
  if (tag == kInteger && format.bits == 32) return SampleType::s32;
  if (tag == kFloat && format.bits == 32) return SampleType::f32;
  if (tag == kFloat && format.bits == 64) return SampleType::f64;
  return {};
}

// A program that writes to a pipe cannot go back, and leaves 0 or about 2 or 4 GiB as the size.
std::uint64_t data_size(std::uint64_t stated, std::uint64_t left) {
  const auto just_under = [&](std::uint64_t limit) { return limit - stated <= 1 << 20; };
  if (stated == 0 || just_under(std::uint64_t{1} << 31) || just_under(std::uint64_t{1} << 32)) {
    return left;
  }
  if (stated <= left) return stated;
  refuse_damaged(fmt::format("it ends after {} of its {} bytes of samples", left, stated));
}

class WavDecoder final : public SoundDecoder {
 public:
  WavDecoder(AudioBytes bytes, const Format& format, SampleType type, std::uint64_t offset,
             std::uint64_t size)
      : bytes_(std::move(bytes)),
        format_(format),
        type_(type),
        offset_(offset),
        frames_(size / format.frame_bytes) {}

  std::optional<double> expected_duration() const override {
    return static_cast<double>(frames_) / format_.rate;
  }

  bool next(SoundBlock& block) override {
    const auto count = std::min<std::uint64_t>(frames_ - done_, kBlockBytes / format_.frame_bytes);
    if (count == 0) return false;
    raw_.resize(count * format_.frame_bytes);
    bytes_.read(offset_ + done_ * format_.frame_bytes, raw_);
    done_ += count;
    block.rate = static_cast<int>(format_.rate);
    block.samples.assign(count, 0);
    for (int channel = 0; channel < format_.channels; ++channel) {
      add_channel(type_, &raw_[channel * format_.bits / 8], format_.frame_bytes,
                  1.F / format_.channels, block.samples);
    }
    return true;
  }

 private:
  AudioBytes bytes_;
  Format format_;
  SampleType type_;
  std::uint64_t offset_;
  std::uint64_t frames_;
  std::uint64_t done_ = 0;
  std::vector<std::byte> raw_;
};

}  // namespace

std::unique_ptr<SoundDecoder> open_plain_wav(const AudioBytes& bytes) {
  constexpr int kMostChunks = 1000;
  std::uint64_t offset = 12;
  if (bytes.size < offset || !read_at<Chunk>(bytes, 0).is("RIFF") ||
      !read_at<Chunk>(bytes, 8).is("WAVE")) {
    return nullptr;
  }
  Format format{};
  for (int i = 0; i < kMostChunks && offset + sizeof(Chunk) <= bytes.size; ++i) {
    const auto chunk = read_at<Chunk>(bytes, offset);
    offset += sizeof chunk;
    if (chunk.is("fmt ")) format = read_at<Format>(bytes, offset, chunk.size);
    if (chunk.is("data")) {
      const std::uint64_t size = data_size(chunk.size, bytes.size - offset);
      const std::optional<SampleType> type = sample_type(format);
      return type ? std::make_unique<WavDecoder>(bytes, format, *type, offset, size) : nullptr;
    }
    offset += std::uint64_t{chunk.size} + chunk.size % 2;
  }
  refuse_damaged("it is a WAV file with no data chunk");
}

}  // namespace keel::media
