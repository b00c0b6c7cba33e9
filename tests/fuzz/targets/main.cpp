// All targets are one program, which compiles and links once: `fuzzer --target=NAME [--sound]`, and
// then libFuzzer's own arguments. With --sound, an input that is refused is a fault too.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "fuzz/targets/targets.h"

namespace keel::fuzz {
namespace {

using Target = void (*)(std::string_view);

constexpr std::pair<std::string_view, Target> kTargets[] = {
    {"--target=safetensors", safetensors},  {"--target=gguf", gguf},
    {"--target=tokenizer", tokenizer_json}, {"--target=jinja", jinja_template},
    {"--target=multipart", multipart},      {"--target=request", request},
    {"--target=reply", model_reply},        {"--target=grammar", text_format},
    {"--target=torch", torch_file},         {"--target=onnx", onnx_graph}};

Target chosen = nullptr;
bool inputs_are_sound = false;

}  // namespace

std::string_view cut_section(std::string_view& input) {
  constexpr std::string_view kDivider = "\n%%\n";
  const std::string_view section = input.substr(0, input.find(kDivider));
  input.remove_prefix(std::min(section.size() + kDivider.size(), input.size()));
  return section;
}

void note_refusal(const Error& error) {
  expect(*error.what() != '\0', "a refusal gives its reason");
  if (inputs_are_sound) expect(false, fmt::format("a sound input is taken: {}", error.what()));
}

void expect(bool holds, std::string_view property, std::source_location where) {
  if (holds) return;
  log::error("{}:{}: expected that {}", where.file_name(), where.line(), property);
  std::abort();
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  log::set_level(log::Level::error);
  for (const auto& [flag, target] : kTargets) {
    if (*count > 1 && flag == (*arguments)[1]) chosen = target;
  }
  inputs_are_sound = *count > 2 && std::string_view((*arguments)[2]) == "--sound";
  expect(chosen != nullptr, "the first argument names a target");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    note_refusal(error);
  }
  return 0;
}

}  // namespace keel::fuzz
