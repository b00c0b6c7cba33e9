#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

// libjpeg's headers need <cstdio>, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "media/formats/format.h"

namespace keel::media {
namespace {

// Each scan of a progressive file is a pass over the picture, and may take only a few bytes.
constexpr int kMostScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : JpegReader() {
    guard([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, kExifMarker, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  Header header() const {
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifMark)) return {size(), Orientation::from_exif(data)};
    }
    return {size()};
  }

  Picture decode() {
    const bool inks = jpeg_.out_color_space == JCS_CMYK;
    if (!inks) jpeg_.out_color_space = JCS_RGB;
    Raster raster(size(), inks ? 4 : kChannels);
    guard([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = raster.row(jpeg_.output_scanline);
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    // Inks are stored as the light that they let through.
    return std::move(raster).flatten(multiply);
  }

 private:
  // Once this has run, the destructor runs even if the other constructor throws.
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }

  Size size() const {
    return {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
  }

  // libjpeg leaves `work` by a jump, so nothing in it may have a destructor.
  template <class Work>
  void guard(Work work) {
    if (setjmp(escape_) != 0) fail("the JPEG file cannot be read: {}", reason_.data());
    work();
  }

  static JpegReader& of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  static void on_error(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, of(jpeg).reason_.data());
    std::longjmp(of(jpeg).escape_, 1);
  }

  // Of missing or damaged pixels libjpeg only warns, and makes them up. These warnings cost none.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    JpegReader& self = of(jpeg);
    if (self.jpeg_.input_scan_number <= kMostScans) return;
    std::snprintf(self.reason_.data(), self.reason_.size(), "it has over %d scans", kMostScans);
    std::longjmp(self.escape_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> reason_{};
};

class JpegWriter {
 public:
  JpegWriter() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = &escape_;
    errors_.error_exit = [](j_common_ptr jpeg) {
      std::longjmp(*static_cast<std::jmp_buf*>(jpeg->client_data), 1);
    };
  }
  JpegWriter(const JpegWriter&) = delete;
  ~JpegWriter() {
    jpeg_destroy_compress(&jpeg_);
    std::free(bytes_);
  }

  std::string encode(const Picture& picture, int quality) {
    if (setjmp(escape_) != 0) fail("the JPEG file cannot be written");
    jpeg_create_compress(&jpeg_);
    jpeg_mem_dest(&jpeg_, &bytes_, &size_);
    jpeg_.image_width = picture.size.width;
    jpeg_.image_height = picture.size.height;
    jpeg_.input_components = kChannels;
    jpeg_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg_);
    jpeg_set_quality(&jpeg_, quality, TRUE);
    jpeg_start_compress(&jpeg_, TRUE);
    for (int y = 0; y < picture.size.height; ++y) {
      auto* row = const_cast<JSAMPROW>(picture.row(y));
      jpeg_write_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_compress(&jpeg_);
    return {reinterpret_cast<const char*>(bytes_), size_};
  }

 private:
  jpeg_compress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  unsigned char* bytes_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

const Format jpeg_format{
    [](std::string_view file) { return JpegReader(file).header(); },
    [](std::string_view file) { return JpegReader(file).decode(); },
    [](const Picture& picture, int quality) { return JpegWriter().encode(picture, quality); }};

}  // namespace keel::media
