#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/local_model.h"

namespace keel::cli {
namespace {

media::AudioFormat format_for_output(const SpeakOptions& options) {
  if (options.format) return *options.format;
  const std::string ending = std::filesystem::path(options.output).extension();
  if (ending.empty()) return media::AudioFormat::wav;
  const std::optional format =
      media::audio_format_named(ending == ".ogg" ? "opus" : ending.substr(1));
  require(format.has_value(), "{} does not end in {}: give --response-format", options.output,
          media::kAudioFormats);
  return *format;
}

void write_sound(std::ostream& to, const std::string& bytes, const std::string& name) {
  require(to.write(bytes.data(), std::ssize(bytes)).flush().good(), "cannot write to {}", name);
}

}  // namespace

void speak(LoadOptions load, const SpeakOptions& options) {
  log::set_level(log::Level::warning);
  const std::vector<std::string>& arguments = options.arguments;
  require(arguments.size() <= (load.model.empty() ? 2U : 1U),
          "the arguments are [MODEL] TEXT: put the text in quotes");
  if (load.model.empty()) load.model = arguments.size() == 2 ? arguments[0] : kDefaultSpeaker;
  const bool is_piped = options.output.empty();
  require(!is_piped || ::isatty(STDOUT_FILENO) == 0,
          "give --output FILE, or pipe the sound to a player");
  const media::AudioFormat format = format_for_output(options);
  speech::Utterance utterance = options.utterance;
  utterance.is_streamed = is_piped;
  utterance.input = arguments.empty() ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                                      : arguments.back();

  LocalModel model(load, Task::speak);
  speech::Speaker& speaker = *model.served().speaker;
  const auto started = std::chrono::steady_clock::now();
  const auto writer = media::open_writer(format, speaker.sample_rate(), is_piped);
  double seconds = 0;
  speaker.speak(utterance, [&](std::span<const float> samples) {
    seconds += static_cast<double>(samples.size()) / speaker.sample_rate();
    write_sound(std::cout, writer->push(samples), "standard output");
  });
  // An older file is kept until the new sound is whole.
  const std::string rest = writer->finish();
  std::ofstream file;
  if (!is_piped) file.open(options.output, std::ios::binary);
  write_sound(is_piped ? std::cout : file, rest, is_piped ? "standard output" : options.output);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  std::cerr << fmt::format("{:.1f} s of audio in {:.2f} s: {:.1f} times real time\n", seconds,
                           taken.count(), seconds / taken.count());
}

}  // namespace keel::cli
