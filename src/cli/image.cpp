#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/local_model.h"
#include "cli/progress_line.h"
#include "cli/ranks.h"
#include "media/encode.h"

namespace keel::cli {
namespace {

// A picture takes long, so its file is checked first.
media::PictureFormat format_for_picture(const std::filesystem::path& output) {
  const std::string ending = ascii_lower(output.extension().string());
  const std::optional format = media::picture_format_named(
      ending == ".jpg" ? "jpeg" : ending.substr(ending.empty() ? 0 : 1));
  require(format.has_value(), "{} does not end in .png, .jpg or .webp", output.string());
  std::error_code ignored;
  require(std::filesystem::is_directory(std::filesystem::absolute(output).parent_path(), ignored),
          "there is no folder for {}", output.string());
  return *format;
}

std::filesystem::path numbered(std::filesystem::path path, int number) {
  return path.replace_filename(
      fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
}

}  // namespace

void make_images(LoadOptions load, const ImageOptions& options) {
  log::set_level(log::Level::warning);
  const std::vector<std::string>& arguments = options.arguments;
  require(!arguments.empty() && arguments.size() <= (load.model.empty() ? 2U : 1U),
          "the arguments are [MODEL] PROMPT: put the prompt in quotes");
  pictures::Commission commission = options.commission;
  commission.prompt = arguments.back();
  if (arguments.size() == 2) load.model = arguments[0];
  if (load.model.empty())
    load.model = commission.references.empty() ? kDefaultPainter : kDefaultEditor;
  const media::PictureFormat format = format_for_picture(options.output);
  start_ranks(load);
  LocalModel model(load, Task::paint);
  pictures::Painter& painter = *model.served().painter;

  const auto started = std::chrono::steady_clock::now();
  const auto brief = std::make_shared<const PictureBrief>(painter.briefing().write(commission));
  std::optional<ProgressLine> line;
  const auto report = [&](const pictures::Painter::Progress& progress) {
    const std::string name = commission.count > 1
                                 ? numbered(options.output, progress.number + 1).string()
                                 : options.output;
    if (!line) line.emplace("making", name);
    line->show_steps(progress.steps, brief->steps);
    if (!progress.picture) return;
    line.reset();
    const std::string bytes = media::encode_picture(*progress.picture, format);
    require(
        std::ofstream(name, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush().good(),
        "cannot write to {}", name);
    std::cout << name << '\n' << std::flush;
  };
  painter.paint(brief, commission.seed, commission.count, report);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  std::cerr << fmt::format("{} of {}x{} in {} steps: {:.2f} s\n", commission.count,
                           brief->size.width, brief->size.height, brief->steps, taken.count());
}

}  // namespace keel::cli
