#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include <memory>

#include "base/error.h"
#include "media/formats/format.h"

namespace keel::media {
namespace {

void require_intact(bool intact) {
  require(intact, "the WebP file cannot be read: it is damaged or ends too soon");
}

WebPData data_of(std::string_view file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

WebPBitstreamFeatures features_of(const WebPData& data) {
  WebPBitstreamFeatures features{};
  require_intact(WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK);
  require(features.has_animation == 0, "animated WebP files are not supported");
  return features;
}

Header read_webp_header(std::string_view file) {
  const WebPData data = data_of(file);
  const WebPBitstreamFeatures features = features_of(data);
  Header header{{features.width, features.height}};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  require_intact(chunks != nullptr);
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.orientation =
        Orientation::from_exif({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

Picture decode(std::string_view file) {
  const WebPData data = data_of(file);
  const WebPBitstreamFeatures features = features_of(data);
  const bool has_alpha = features.has_alpha != 0;
  Raster raster({features.width, features.height}, has_alpha ? 4 : kChannels);
  const auto decode_into = has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  require_intact(decode_into(data.bytes, data.size, raster.row(0), raster.bytes.size(),
                             features.width * raster.channels) != nullptr);
  return std::move(raster).flatten(on_white);
}

std::string encode_webp(const Picture& picture, int quality) {
  std::uint8_t* bytes = nullptr;
  const std::size_t size =
      WebPEncodeRGB(picture.rgb.data(), picture.size.width, picture.size.height,
                    static_cast<int>(picture.row_bytes()), static_cast<float>(quality), &bytes);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, WebPFree);
  require(size > 0, "the WebP file cannot be written");
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

const Format webp_format{read_webp_header, decode, encode_webp};

}  // namespace keel::media
