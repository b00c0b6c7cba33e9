// What the pixels should be is for tests/e2e/test_picture_files.py. These run under the sanitizers.
#include "media/decode.h"

#include <gmock/gmock.h>
#include <jpeglib.h>
#include <png.h>
#include <webp/encode.h>

#include <random>

#include "base/error.h"
#include "media/data_url.h"
#include "media/orientation.h"

namespace keel::media {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Size kSize{19, 11};

Picture noise() {
  Picture picture = Picture::blank(kSize);
  std::ranges::generate(picture.rgb, std::minstd_rand());
  return picture;
}

std::string take(unsigned char* bytes, std::size_t size) {
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

std::string png_file() {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = kSize.width,
                  .height = kSize.height,
                  .format = PNG_FORMAT_RGB};
  std::string file(4096, '\0');
  std::size_t size = file.size();
  png_image_write_to_memory(&image, file.data(), &size, 0, noise().rgb.data(), 0, nullptr);
  return file.substr(0, size);
}

std::string webp_file() {
  std::uint8_t* bytes = nullptr;
  const std::size_t size = WebPEncodeRGB(noise().rgb.data(), kSize.width, kSize.height,
                                         kSize.width * kChannels, 80, &bytes);
  return take(bytes, size);
}

std::string jpeg_file(const std::vector<jpeg_scan_info>& scans = {}) {
  jpeg_error_mgr errors;
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = kSize.width;
  jpeg.image_height = kSize.height;
  jpeg.input_components = kChannels;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg.scan_info = scans.empty() ? nullptr : scans.data();
  jpeg.num_scans = static_cast<int>(scans.size());
  jpeg_start_compress(&jpeg, TRUE);
  Picture picture = noise();
  for (int y = 0; y < kSize.height; ++y) {
    JSAMPROW row = picture.row(y);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return take(bytes, size);
}

TEST(Decode, RefusesAFileThatLacksPixels) {
  constexpr std::size_t kLongestTrailer = 12;
  for (const std::string& file : {png_file(), jpeg_file(), webp_file()}) {
    EXPECT_EQ(decode_picture(file).size, kSize);
    for (std::size_t size = 0; size < file.size() - kLongestTrailer; ++size) {
      EXPECT_THROW(decode_picture(file.substr(0, size)), Error) << size << " of " << file.size();
    }
  }
}

TEST(Decode, ADamagedFileIsRefusedOrHasItsMeasuredSize) {
  for (const std::string& file : {png_file(), jpeg_file(), webp_file()}) {
    int refused = 0;
    for (std::size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] ^= 0x15;
      try {
        const Picture picture = decode_picture(damaged);
        EXPECT_EQ(picture.size, measure_picture(damaged));
        EXPECT_EQ(std::ssize(picture.rgb), picture.size.pixels() * kChannels);
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 0);
  }
}

TEST(Decode, LimitsTheScansOfAJpegFile) {
  std::vector<jpeg_scan_info> scans{{3, {0, 1, 2}}};
  for (int component = 0; component < 2; ++component) {
    for (int term = 1; term < 64; ++term) scans.push_back({1, {component}, term, term});
  }
  EXPECT_THAT([&] { decode_picture(jpeg_file(scans)); }, ThrowsMessage<Error>(HasSubstr("scans")));
}

TEST(Orientation, IsUprightForExifThatEndsTooSoon) {
  constexpr auto kExif = "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06"sv;
  EXPECT_TRUE(Orientation::from_exif(kExif).transposes);
  for (std::size_t size = 0; size < kExif.size(); ++size) {
    const std::vector<char> cut(kExif.begin(), kExif.begin() + size);
    EXPECT_FALSE(Orientation::from_exif({cut.data(), size}).transposes);
  }
}

TEST(DataUrl, TakesBase64AsClientsWriteIt) {
  EXPECT_EQ(read_data_url("data:image/png;base64,Zm9vYg=="), "foob");
  EXPECT_EQ(read_data_url("data:;base64,Zm9v\r\nYmE\n"), "fooba");
  EXPECT_EQ(read_data_url("data:;base64,+/-_"), "\xfb\xff\xbf");
  for (const char* url :
       {"data:", "data:image/png,Zm9v", "data:;base64,Zg==Zg", "data:;base64,é"}) {
    EXPECT_THROW(read_data_url(url), Error) << url;
  }
}

}  // namespace
}  // namespace keel::media
