// `prompter_driver MODEL DEVICE TEXT CLIP CLIP_TEXT` runs the first stage of a model that clones.
// It prints four lines: the codes and the values of the prompt, and then of all that it encloses.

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

void print_packets(std::span<const Packet> packets) {
  for (const Packet& packet : packets) fmt::print("{} ", fmt::join(packet.codes, " "));
  fmt::print("\n");
  for (const Packet& packet : packets) fmt::print("{} ", fmt::join(packet.values, " "));
  fmt::print("\n");
}

void print_prompt(const std::vector<std::string>& arguments) {
  require(arguments.size() == 5, "the arguments are MODEL DEVICE TEXT CLIP CLIP_TEXT");
  ThreadPool pool(2);
  const auto backend = open_backend(arguments[1], pool);
  ops::Plan plan(*backend, 64);
  const auto checkpoint = open_checkpoint(arguments[0], LoadFormat::stored);
  const LoadedSpeechModel loaded = load_speech_model(*checkpoint, plan, {.dtype = DType::f32}, {1});
  plan.allocate_scratch();
  const SpeechModel::Info info = loaded.model->info();
  const speech::Passages passages(*checkpoint, info);
  const std::string clip = read_file(arguments[3]);
  const Conditioning conditioning{
      .clip = media::read_clip(clip, {info.sample_rate, 0, SpeechModel::kLongestClip}, "CLIP")};

  Stage& stage = *loaded.model->stages().front();
  Stage::Work work{&conditioning,
                   passages.write({.input = arguments[2], .clip = clip, .clip_text = arguments[4]})
                       .packets.at(0)};
  std::unique_ptr<Stage::Memory> memory;
  stage.admit(conditioning, work.input, memory);
  work.memory = memory.get();
  while (work.outputs.empty()) stage.run({&work, 1});
  print_packets(work.outputs);
  print_packets(work.outputs[0].enclosed);
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) try {
  keel::print_prompt({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
