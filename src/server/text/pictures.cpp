#include "server/text/pictures.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "media/data_url.h"
#include "media/decode.h"
#include "media/download.h"
#include "server/errors.h"
#include "server/text/messages.h"

namespace keel {
namespace {

// OpenAI's size for "detail": "low".
constexpr int kLowDetailPixels = 512 * 512;
// Decoding takes time by the pixel, and a file of a few bytes can have millions.
constexpr std::int64_t kMaxRequestPixels = 16 * media::kMaxFilePixels;

// Makes an Error in `work` the fault of `field`.
template <class Work>
auto blame(const Field& field, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    refuse(field.name(), "{}: {}", field.name(), error.what());
  }
}

// Qwen's own tools take these beside a picture.
void refuse_sizes(const Field& object) {
  for (const char* key : {"min_pixels", "max_pixels", "resized_height", "resized_width"}) {
    if (const Field size = object[key]) {
      refuse(size.name(), "{} is not supported; see --mm-processor-kwargs", size.name());
    }
  }
}

media::PictureProcessor at_low_detail(media::PictureProcessor processor) {
  processor.least_pixels = std::min(processor.least_pixels, kLowDetailPixels);
  processor.most_pixels = std::min(processor.most_pixels, kLowDetailPixels);
  return processor;
}

}  // namespace

Pictures::Pictures(Fields& fields, const ServedModel& model) : model_(&model) {
  const Field messages = fields["messages"];
  // With no processor, it is for the reader of the messages to refuse a picture.
  if (!model.picture_processor || !messages) return;
  for (const Field& message : messages.items(kMaxMessageItems)) {
    const Field content = message["content"];
    if (!content.is_list()) continue;
    for (const Field& part : content.items(kMaxMessageItems)) {
      if (part["type"].text() != "image_url") continue;
      refuse_sizes(part);
      refuse_sizes(part["image_url"]);
      add(part["image_url"]);
    }
  }
}

void Pictures::add(const Field& image_url) {
  const PicturePolicy& policy = model_->picture_policy;
  if (count() == policy.most_pictures) {
    refuse("messages", "messages has more than {} pictures, the limit of --limit-mm-per-prompt",
           policy.most_pictures);
  }
  const Field detail = image_url["detail"];
  if (detail && !detail.is_one_of(R"(["auto", "low", "high", "original"])")) {
    detail.must_be("auto, low, high or original");
  }
  const Field url = image_url["url"];
  if (!media::is_data_url(url.text())) {
    blame(url, [&] { media::check_url(url.text(), policy.hosts); });
  }
  parts_.push_back({url, detail && detail.text() == "low"});
}

bool Pictures::any_remote() const {
  return std::ranges::any_of(parts_,
                             [](const Part& part) { return !media::is_data_url(part.url.text()); });
}

void Pictures::download(const std::function<bool()>& abandoned) {
  media::Downloader downloader(model_->picture_policy.hosts, abandoned);
  for (Part& part : parts_) {
    if (media::is_data_url(part.url.text())) continue;
    part.file = blame(part.url, [&] { return downloader.get(part.url.text()); });
  }
}

std::vector<Media> Pictures::measure() {
  std::vector<Media> measured;
  std::int64_t pixels = 0;
  for (Part& part : parts_) {
    const media::PictureProcessor& processor = *model_->picture_processor;
    part.fitted = blame(part.url, [&] {
      if (media::is_data_url(part.url.text())) part.file = media::read_data_url(part.url.text());
      const Size size = media::measure_picture(part.file);
      pixels += size.pixels();
      require(pixels <= kMaxRequestPixels, "a request's pictures may have {} pixels in all",
              kMaxRequestPixels);
      return (part.low_detail ? at_low_detail(processor) : processor).fit(size);
    });
    const int side = processor.token_side;
    measured.push_back({.grid = {1, part.fitted.height / side, part.fitted.width / side}});
  }
  return measured;
}

void Pictures::decode(std::vector<Media>& media, const std::string& cache_salt) {
  auto next = parts_.begin();
  for (Media& picture : media) {
    if (picture.is_sound) continue;
    const media::PictureProcessor& processor = *model_->picture_processor;
    Part& part = *next++;
    picture.content = model_->picture_cache->get(
        {part.fitted, cache_salt, std::move(part.file)}, [&](const media::PictureCache::Key& key) {
          return blame(part.url, [&] { return processor.prepare(key.file, key.size); });
        });
    if (!picture.content) {
      throw ApiError(503, "too many pictures are waiting their turn; try again shortly");
    }
  }
}

}  // namespace keel
