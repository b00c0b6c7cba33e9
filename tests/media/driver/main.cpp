// media_driver FILE         writes the decoded picture to standard output, as a PPM file.
// media_driver FILE MODEL   does so after resizing it for the model.
#include <iostream>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "media/decode.h"
#include "media/processor.h"
#include "media/resize.h"

namespace keel::media {
namespace {

void run(const std::vector<std::string>& arguments) {
  const std::string file = read_file(arguments.at(0));
  Size size = measure_picture(file);
  Picture picture = decode_picture(file);
  if (arguments.size() > 1) {
    const auto checkpoint = open_checkpoint(arguments[1], LoadFormat::dummy);
    size = read_picture_processor(*checkpoint, {}).value().fit(size);
    picture = resize(std::move(picture), size);
  }
  std::cout << fmt::format("P6 {} {} 255\n", size.width, size.height);
  std::cout.write(reinterpret_cast<const char*>(picture.rgb.data()), std::ssize(picture.rgb));
}

}  // namespace
}  // namespace keel::media

int main(int argc, char** argv) {
  try {
    keel::media::run({argv + 1, argv + argc});
  } catch (const keel::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
