// `prompter_driver MODEL DEVICE TEXT CLIP CLIP_TEXT` runs the first stage of a Qwen3-TTS that
// clones. It prints a line of the clip's codes, and then the talker's inputs, a row on each line.

#include <fmt/format.h>

#include <iostream>

#include "backends/open.h"
#include "base/error.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "media/audio/clip.h"
#include "models/registry.h"
#include "pipeline/speech/passages.h"

namespace keel {
namespace {

void print_prompt(const std::vector<std::string>& arguments) {
  require(arguments.size() == 5, "the arguments are MODEL DEVICE TEXT CLIP CLIP_TEXT");
  ThreadPool pool(2);
  const auto backend = open_backend(arguments[1], pool);
  ops::Plan plan(*backend, 64);
  const auto checkpoint = open_checkpoint(arguments[0], LoadFormat::stored);
  const LoadedSpeechModel loaded = load_speech_model(*checkpoint, plan, {.dtype = DType::f32}, {1});
  plan.allocate_scratch();
  const SpeechModel::Info info = loaded.model->info();
  const speech::Passages passages(*checkpoint, info.vocabulary);
  Conditioning conditioning{
      .clip = media::read_clip(read_file(arguments[3]),
                               {info.sample_rate, 0, SpeechModel::kLongestClip}, "CLIP")};
  passages.condition({.clip_text = arguments[4]}, conditioning);

  Stage& stage = *loaded.model->stages().front();
  Stage::Work work{&conditioning, passages.write(arguments[2]).at(0)};
  std::unique_ptr<Stage::Memory> memory;
  stage.admit(conditioning, work.input, memory);
  work.memory = memory.get();
  stage.run({&work, 1});
  const Packet& prompt = work.outputs.at(0);
  fmt::print("{}\n", fmt::join(prompt.codes, " "));
  const std::size_t columns = prompt.values.size() / prompt.rows;
  for (std::size_t first = 0; first < prompt.values.size(); first += columns)
    fmt::print("{}\n", fmt::join(std::span(prompt.values).subspan(first, columns), " "));
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) try {
  keel::print_prompt({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
