#include "models/qwen_image/habits.h"

namespace keel::models::qwen_image {
namespace {

// The models were trained on these, to the letter.
constexpr std::string_view kMakingOpening =
    "<|im_start|>system\nDescribe the image by detailing the color, shape, size, texture, "
    "quantity, text, spatial relationships of the objects and background:<|im_end|>\n"
    "<|im_start|>user\n";
constexpr std::string_view kEditingOpening =
    "<|im_start|>system\nDescribe the key features of the input image (color, shape, size, "
    "texture, objects, background), then explain how the user's text instruction should alter or "
    "modify the image. Generate a new image that meets the user's requirements while maintaining "
    "consistency with the original input where appropriate.<|im_end|>\n<|im_start|>user\n";
constexpr std::string_view kJoyOpening =
    "<|im_start|>system\n \\nDescribe the image by detailing the color, shape, size, texture, "
    "quantity, text, spatial relationships of the objects and background:<|im_end|>\n"
    "<|im_start|>user\n";

}  // namespace

PictureModel::Habits read_habits(const Config& index) {
  const std::string name = index.text("_class_name");
  if (name == "QwenImagePipeline") return {kMakingOpening, 34};
  if (name == "JoyImageEditPipeline") {
    return {.opening = kJoyOpening,
            .dropped_tokens = 34,
            .longest_prompt = 2048,
            .steps = 40,
            .negative_prompt = "",
            .most_references = 1,
            .has_buckets = true};
  }
  PictureModel::Habits editing{.opening = kEditingOpening,
                               .dropped_tokens = 64,
                               .least_references = 1,
                               .most_references = 1};
  if (name == "QwenImageEditPipeline") return editing;
  if (name != "QwenImageEditPlusPipeline") {
    index.reject("_class_name",
                 "which is not a supported pipeline (QwenImagePipeline, QwenImageEditPipeline, "
                 "QwenImageEditPlusPipeline, JoyImageEditPipeline)");
  }
  editing.most_references = 4;
  editing.numbers_references = true;
  editing.seen_pixels = 384 * 384;
  return editing;
}

}  // namespace keel::models::qwen_image
