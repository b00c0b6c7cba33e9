// audio_driver FILE        writes the 16 kHz samples to standard output, as floats, and the
//                          duration that it expected to standard error.
// audio_driver FILE BINS   writes the features of the first 30 s instead.
// A refused file exits with 2.
#include <iostream>

#include "base/error.h"
#include "media/audio/log_mel.h"
#include "media/audio/reader.h"

namespace keel::media {
namespace {

void write(std::span<const float> values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()), std::ssize(std::as_bytes(values)));
}

void run(const std::vector<std::string>& arguments) {
  constexpr int kFrames = 3000;
  const auto file = std::make_shared<const File>(arguments.at(0));
  const auto audio = open_audio(AudioBytes::in_file(file, 0, file->size()), LogMel::kSampleRate);
  std::vector<float> samples(kFrames * LogMel::kHop);
  if (arguments.size() > 1) {
    const LogMel log_mel(std::stoi(arguments[1]));
    std::vector<float> features(kFrames * log_mel.bins());
    log_mel.compute(std::span(samples).first(audio->read(samples)), features);
    return write(features);
  }
  const double expected = audio->expected_duration().value_or(0);
  while (const std::size_t count = audio->read(samples)) write(std::span(samples).first(count));
  std::cerr << expected << '\n';
}

}  // namespace
}  // namespace keel::media

int main(int argc, char** argv) {
  try {
    keel::media::run({argv + 1, argv + argc});
  } catch (const keel::InvalidRequest& error) {
    std::cerr << error.field() << ": " << error.what() << '\n';
    return 2;
  }
}
