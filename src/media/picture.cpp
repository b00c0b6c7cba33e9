#include "media/picture.h"

#include <cstring>

#include "base/error.h"

namespace keel::media {

std::vector<std::byte> pack_picture(const Picture& picture, const ChannelScale& scale) {
  std::vector<std::byte> packed(sizeof scale + picture.rgb.size());
  std::memcpy(packed.data(), &scale, sizeof scale);
  std::memcpy(packed.data() + sizeof scale, picture.rgb.data(), picture.rgb.size());
  return packed;
}

PackedPicture unpack_picture(std::span<const std::byte> packed, Size size) {
  require(packed.size() == sizeof(ChannelScale) + size.pixels() * kChannels,
          "{} bytes are not a picture of {}x{} pixels", packed.size(), size.width, size.height);
  PackedPicture picture{.rgb = packed.subspan(sizeof(ChannelScale))};
  std::memcpy(&picture.scale, packed.data(), sizeof picture.scale);
  return picture;
}

}  // namespace keel::media
