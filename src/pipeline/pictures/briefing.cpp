#include "pipeline/pictures/briefing.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "media/decode.h"
#include "media/resize.h"
#include "pipeline/pictures/sizes.h"
#include "text/tokenizer/unicode.h"

namespace keel::pictures {
namespace {

constexpr float kUsualGuidance = 4;
constexpr std::size_t kLongestPromptBytes = 65'536;
// A thinner reference would pass the longest side.
constexpr int kThinnestReference = 16;

template <class Read>
auto read_reference(const Read& read) try {
  return read();
} catch (const Error& error) {
  refuse("image", "image: {}", error.what());
}

}  // namespace

std::optional<media::PictureProcessor> read_processor(const Checkpoint& pipeline,
                                                      const PictureModel::Habits& habits,
                                                      media::PixelBounds bounds) {
  if (habits.most_references == 0) return std::nullopt;
  return media::read_picture_processor(pipeline.part("text_encoder")->settings(),
                                       *pipeline.files("processor"), bounds);
}

Briefing::Briefing(const PictureModel::Info& info, std::unique_ptr<Tokenizer> tokenizer,
                   const std::optional<media::PictureProcessor>& processor)
    : info_(info), tokenizer_(std::move(tokenizer)), processor_(processor) {
  require(
      tokenizer_->size() <= info.vocabulary && (!processor || processor->token < info.vocabulary),
      "the tokenizer has tokens beyond the text encoder's {}", info.vocabulary);
}

PictureBrief Briefing::write(const Commission& commission) const {
  check(commission);
  const PictureModel::Habits& habits = info_.habits;
  PictureBrief brief{.steps = commission.steps.value_or(habits.steps),
                     .previews = commission.previews,
                     .guidance = commission.guidance.value_or(kUsualGuidance)};
  measure(commission, brief);
  brief.prompts.push_back(write_prompt("prompt", commission.prompt, brief));
  if (brief.guidance > 1) {
    brief.prompts.push_back(write_prompt(
        "negative_prompt", commission.negative_prompt.value_or(std::string(habits.negative_prompt)),
        brief));
  }
  check_tokens(brief);
  for (std::size_t i = 0; i < brief.references.size(); ++i)
    decode(commission.references[i], brief.references[i]);
  return brief;
}

void Briefing::check(const Commission& commission) const {
  const PictureModel::Habits& habits = info_.habits;
  const auto count = std::ssize(commission.references);
  if (count < habits.least_references)
    refuse("image", "this model only edits, so it needs an image to start from");
  if (count > 0 && habits.most_references == 0)
    refuse("image", "this model does not edit: take Qwen-Image-Edit or JoyImage");
  if (count > habits.most_references)
    refuse("image", "there are {} images, but this model takes {}", count, habits.most_references);
  if (tokenizer::trim_left(commission.prompt).empty()) refuse("prompt", "prompt is empty");
  if (commission.guidance.value_or(kUsualGuidance) <= 1 &&
      !tokenizer::trim_left(commission.negative_prompt.value_or("")).empty()) {
    refuse("negative_prompt", "negative_prompt needs a guidance scale above 1");
  }
}

// With no size asked for, the picture takes the last reference's.
void Briefing::measure(const Commission& commission, PictureBrief& brief) const {
  brief.size = commission.size.value_or(with_area({1, 1}, PictureModel::kUsualPixels));
  for (const std::string& file : commission.references) {
    const Size original = read_reference([&] { return media::measure_picture(file); });
    const auto [shorter, longer] = std::minmax(original.width, original.height);
    if (longer > std::int64_t{kThinnestReference} * shorter) {
      refuse("image", "image has {}x{} pixels, but one side may be at most {} times the other",
             original.width, original.height, kThinnestReference);
    }
    const Size size = info_.habits.has_buckets ? commission.size.value_or(nearest_bucket(original))
                                               : with_area(original, PictureModel::kUsualPixels);
    brief.size = commission.size.value_or(size);
    const media::PictureProcessor& processor = processor_.value();
    const Size grid = read_reference([&] {
                        return processor.fit(seen_size(original, size));
                      }).over(processor.token_side);
    brief.references.push_back({{.grid = {1, grid.height, grid.width}}, size});
  }
}

Size Briefing::seen_size(Size original, Size reference) const {
  return info_.habits.seen_pixels > 0 ? with_area(original, info_.habits.seen_pixels) : reference;
}

std::vector<Token> Briefing::write_prompt(const char* field, const std::string& text,
                                          PictureBrief& brief) const {
  const PictureModel::Habits& habits = info_.habits;
  if (text.size() > kLongestPromptBytes)
    refuse(field, "{} has {} bytes, but the limit is {}", field, text.size(), kLongestPromptBytes);
  if (!tokenizer::is_utf8(text)) refuse(field, "{} is not UTF-8", field);
  if (const auto own = std::ssize(tokenizer_->encode(text, false)); own > habits.longest_prompt)
    refuse(field, "{} has {} tokens, but the limit is {}", field, own, habits.longest_prompt);

  std::vector<Token> tokens;
  const auto add = [&](const std::string& piece) {
    std::ranges::copy(tokenizer_->encode(piece, false), std::back_inserter(tokens));
  };
  std::string piece(habits.opening);
  for (int number = 1; PictureBrief::Reference & reference : brief.references) {
    if (habits.numbers_references) piece += fmt::format("Picture {}: ", number++);
    add(std::exchange(piece, "<|vision_end|>") + "<|vision_start|>");
    reference.seen.first = static_cast<int>(tokens.size());
    tokens.insert(tokens.end(), reference.seen.tokens(), processor_.value().token);
  }
  add(piece + text + "<|im_end|>\n<|im_start|>assistant\n");
  require(std::ssize(tokens) > habits.dropped_tokens, "the tokenizer is not this model's");
  if (std::ssize(tokens) > PictureModel::kMostEncodedTokens) {
    refuse(field, "{} has {} tokens with its images, but the limit is {}", field, tokens.size(),
           PictureModel::kMostEncodedTokens);
  }
  return tokens;
}

void Briefing::check_tokens(const PictureBrief& brief) const {
  auto tokens = std::ssize(std::ranges::max(brief.prompts, {}, &std::vector<Token>::size)) -
                info_.habits.dropped_tokens + brief.size.over(PictureModel::kTokenSide).pixels();
  for (const PictureBrief::Reference& reference : brief.references)
    tokens += reference.size.over(PictureModel::kTokenSide).pixels();
  if (tokens <= info_.most_tokens) return;
  refuse(
      "size",
      "a size of {}x{} takes {} tokens with the prompt and any images, but --max-model-len is {}",
      brief.size.width, brief.size.height, tokens, info_.most_tokens);
}

// Each is resampled as in diffusers, and then once more by the text encoder's processor.
void Briefing::decode(const std::string& file, PictureBrief::Reference& reference) const {
  using enum media::Resampling;
  const media::Picture original = read_reference([&] { return media::decode_picture(file); });
  media::Picture scaled = info_.habits.has_buckets
                              ? media::resize_and_crop(original, reference.size, bilinear)
                              : media::resize(original, reference.size, lanczos);
  reference.rgb = scaled.rgb;
  if (const Size seen = seen_size(original.size, reference.size); seen != reference.size)
    scaled = media::resize(original, seen, lanczos);
  const media::PictureProcessor& processor = processor_.value();
  const Size fitted = processor.fit(scaled.size);
  reference.seen.content = std::make_shared<const std::vector<std::byte>>(
      media::pack_picture(media::resize(std::move(scaled), fitted), processor.scale));
}

}  // namespace keel::pictures
