#include <cstdlib>
#include <exception>
#include <new>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/ranks.h"

namespace keel::cli {
namespace {

void run(const std::vector<std::string>& arguments) {
  LoadOptions load;
  ServeOptions serving;
  TerminalOptions terminal;
  TranscribeOptions transcribing;
  SpeakOptions speaking;
  ImageOptions painting;
  QuantizeOptions quantizing;
  BenchOptions measuring;
  VerifyOptions probing;
  DoctorOptions examining;
  CommandLine line("Keel serves text, speech and image models over the OpenAI API.", KEEL_VERSION);
  const auto command = [&](const char* name, const char* help, std::function<void()> action) {
    Flags flags = line.add_command(name, help, [&load, action = std::move(action)] {
      start_ranks(load);
      action();
    });
    declare_load(flags, load);
    flags.allow_recipes();
    return flags;
  };
  declare_serve(command("serve", "Serve a model over HTTP", [&] { serve(load, serving); }), load,
                serving);
  declare_chat(command("chat", "Talk to a model", [&] { chat(load, terminal); }), terminal);
  declare_generate(command("generate", "Continue a text", [&] { generate(load, terminal); }),
                   terminal);
  declare_transcribe(line.add_command("transcribe", "Turn recordings into text",
                                      [&] { transcribe(load, transcribing); }),
                     load, transcribing);
  declare_speak(line.add_command("speak", "Turn text into speech", [&] { speak(load, speaking); }),
                load, speaking);
  declare_image(
      line.add_command("image", "Make or edit a picture", [&] { make_images(load, painting); }),
      load, painting);
  declare_quantize(line.add_command("quantize", "Write a quantized copy of a model",
                                    [&] { quantize(quantizing); }),
                   quantizing);
  declare_bench(
      command("bench", "Measure a model or a server", [&] { benchmark(load, measuring); }), load,
      measuring);
  declare_verify(
      command("verify", "Check that a model or a server works", [&] { run_probes(load, probing); }),
      load, probing);
  declare_doctor(command("doctor", "Check this machine's devices and kernels",
                         [&] { doctor(load, examining); }),
                 load, examining);
  line.run(arguments);
}

}  // namespace
}  // namespace keel::cli

int main(int count, char** arguments) {
  try {
    keel::cli::run({arguments + 1, arguments + count});
    return EXIT_SUCCESS;
  } catch (const std::bad_alloc&) {
    keel::log::error("out of memory");
  } catch (const std::exception& error) {
    keel::log::error("{}", error.what());
  }
  return EXIT_FAILURE;
}
