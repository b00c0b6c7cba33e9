#include "server/pictures/options.h"

#include "base/error.h"
#include "base/rounding.h"
#include "pipeline/pictures/sizes.h"
#include "server/errors.h"
#include "server/text/generation.h"

namespace keel {
namespace {

void refuse_other_wishes(Fields& fields) {
  const auto expect = [&](const char* key, std::string_view allowed) {
    if (const Field field = fields[key]; field && !field.is_one_of(allowed))
      refuse(key, "{} is not supported{}", key, allowed == "[]" ? "" : " with that value");
  };
  expect("background", R"(["auto", "opaque"])");
  expect("moderation", R"(["auto", "low"])");
  expect("input_fidelity", R"(["high"])");
  for (const char* key : {"mask", "style", "lora"}) expect(key, "[]");
  fields["user"];
}

// A lower quality is fewer steps.
void read_steps(Fields& fields, int usual_steps, ImageRequest& request) {
  if (const Field quality = fields["quality"]) {
    if (!quality.is_one_of(R"(["auto", "standard", "hd", "high", "medium", "low"])"))
      quality.must_be("auto, high, medium or low");
    if (quality.is_one_of(R"(["medium", "low"])")) {
      request.quality = quality.text();
      usual_steps = ceil_div(usual_steps, request.quality == "low" ? 4 : 2);
    }
  }
  request.commission.steps =
      fields["num_inference_steps"].integer(1, pictures::kMostSteps).value_or(usual_steps);
}

void read_output(Fields& fields, ImageRequest& request) {
  if (const Field name = fields["output_format"]) {
    const std::optional format = media::picture_format_named(name.text());
    if (!format) name.must_be(media::kPictureFormats);
    request.format = *format;
  }
  request.compression = fields["output_compression"].integer(0, 100).value_or(100);
  if (request.format == media::PictureFormat::png && request.compression != 100)
    refuse("output_compression", "output_compression needs an output_format of jpeg or webp");
  if (const Field form = fields["response_format"]) {
    if (!form.is_one_of(R"(["b64_json", "url"])")) form.must_be("b64_json or url");
    request.as_url = form.text() == "url";
  }
  request.streamed = fields["stream"].boolean().value_or(false);
  int& previews = request.commission.previews;
  previews = fields["partial_images"].integer(0, pictures::kMostPreviews).value_or(0);
  if (previews > 0 && !request.streamed) refuse("partial_images", "partial_images needs stream");
  if (request.as_url && request.streamed)
    refuse("response_format", "a stream's response_format is b64_json");
}

}  // namespace

ImageRequest read_image_request(Fields& fields, int usual_steps) {
  refuse_other_wishes(fields);
  ImageRequest request;
  pictures::Commission& commission = request.commission;
  commission.prompt = fields["prompt"].text();
  if (const Field text = fields["negative_prompt"]) commission.negative_prompt = text.text();
  if (const Field size = fields["size"]) commission.size = pictures::read_size(size.text());
  // Qwen-Image's clients send both, and mean the second.
  for (const char* key : {"guidance_scale", "true_cfg_scale"}) {
    if (const Field scale = fields[key])
      commission.guidance = scale.number(0, pictures::kStrongestGuidance);
  }
  commission.seed = fields["seed"].bits().value_or(random_bits());
  commission.count = fields["n"].integer(1, pictures::kMostPictures).value_or(1);
  read_steps(fields, usual_steps, request);
  read_output(fields, request);
  return request;
}

std::vector<Form::File> find_uploads(Fields& fields, const Form& form) {
  constexpr std::size_t kMostUploads = 16;
  fields["image"];
  std::vector<Form::File> uploads;
  for (const Form::File& file : form.files) {
    if (file.name != "image" && !file.name.starts_with("image[")) continue;
    if (file.size > pictures::kLargestFile) {
      throw ApiError(
          413,
          fmt::format("image has {} bytes, but the limit is {}", file.size, pictures::kLargestFile),
          "image");
    }
    uploads.push_back(file);
  }
  if (uploads.size() > kMostUploads) refuse("image", "there are over {} images", kMostUploads);
  if (uploads.empty()) uploads.push_back(form.file("image"));
  return uploads;
}

}  // namespace keel
