// `painter_driver MODEL DEVICE DTYPE OUT COMMISSION` takes one picture through a model's stages. It
// writes each stage's floats to OUT/0 to OUT/3, and those of the first step's preview to OUT/first.
// All memory holds NaN at first, so a result that depends on an unwritten value is no number.

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "backends/open.h"
#include "base/error.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "models/registry.h"
#include "pipeline/pictures/briefing.h"
#include "pipeline/pictures/sizes.h"
#include "poisoned_backend.h"

namespace keel {
namespace {

pictures::Commission read_commission(const nlohmann::json& json) {
  pictures::Commission commission{.prompt = json.at("prompt"),
                                  .size = pictures::read_size(json.value("size", "auto")),
                                  .steps = json.at("num_inference_steps").get<int>(),
                                  .guidance = json.value("guidance_scale", 4.0F),
                                  .seed = json.at("seed")};
  if (json.contains("negative_prompt")) commission.negative_prompt = json["negative_prompt"];
  for (const std::string path : json.at("image")) commission.references.push_back(read_file(path));
  return commission;
}

void save(const std::string& path, const std::vector<float>& values) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size());
}

std::vector<Packet> pass_through(Stage& stage, const Conditioning& conditioning, Packet packet) {
  Stage::Work work{&conditioning, std::move(packet)};
  std::unique_ptr<Stage::Memory> memory;
  require(stage.admit(conditioning, work.input, memory), "the stage has no room");
  work.memory = memory.get();
  do {
    stage.run({&work, 1});
  } while (work.goes_on);
  return std::move(work.outputs);
}

void paint(const std::vector<std::string>& arguments) {
  require(arguments.size() == 5, "the arguments are MODEL DEVICE DTYPE OUT COMMISSION");
  const auto json = nlohmann::json::parse(arguments[4]);
  ThreadPool pool(2);
  PoisonedBackend backend(open_backend(arguments[1], pool));
  ops::Plan plan(backend, json.value("rows", 1000));
  const auto pipeline = open_checkpoint(arguments[0], LoadFormat::stored);
  const auto processor = pictures::read_processor(*pipeline, habits_of(*pipeline), {});
  const DType dtype = arguments[2] == "float32" ? DType::f32 : DType::bf16;
  const LoadedPictureModel loaded =
      load_picture_model(*pipeline, plan, {.dtype = dtype},
                         {.seen_tokens = processor ? processor->most_tokens() : 0,
                          .band_values = json.value("band_values", std::size_t{1} << 21)});
  const pictures::Briefing briefing(loaded.model->info(),
                                    load_tokenizer(*pipeline->files("tokenizer")), processor);
  pictures::Commission commission = read_commission(json);
  commission.previews = *commission.steps;
  const Conditioning conditioning{
      .seed = commission.seed,
      .brief = std::make_shared<const PictureBrief>(briefing.write(commission))};

  Packet packet;
  for (int index = 0; Stage * stage : loaded.model->stages()) {
    std::vector<Packet> outputs = pass_through(*stage, conditioning, std::move(packet));
    if (outputs.size() > 1) save(arguments[3] + "/first", outputs.front().values);
    packet = std::move(outputs.back());
    save(fmt::format("{}/{}", arguments[3], index++), packet.values);
  }
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) try {
  keel::paint({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
