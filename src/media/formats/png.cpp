#include <png.h>
#include <zlib.h>

#include <cstring>
#include <new>
#include <string>

#include "base/error.h"
#include "media/formats/format.h"

namespace keel::media {
namespace {

// The chunk may follow the pixels, which libpng would decode on its way there.
std::string_view find_exif(std::string_view file) {
  constexpr std::size_t kSignature = 8;
  constexpr std::size_t kFrame = 12;  // a chunk's length and name before it, and its sum after
  for (std::size_t at = kSignature; at + kFrame <= file.size();) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, length);
    at += kFrame + length;
  }
  return {};
}

class PngReader {
 public:
  explicit PngReader(std::string_view file) : PngReader() {
    if (info_ == nullptr) throw std::bad_alloc();
    unread_ = file;
    guard([&] {
      png_set_read_fn(png_, this, on_read);
      // Skips all but pixels, palette and transparency. Text may be compressed to any degree.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
  }
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Size size() const {
    return {static_cast<int>(png_get_image_width(png_, info_)),
            static_cast<int>(png_get_image_height(png_, info_))};
  }

  Picture decode() {
    int passes = 0;
    guard([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    Raster raster(size(), png_get_channels(png_, info_));
    guard([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < raster.size.height; ++y) png_read_row(png_, raster.row(y), nullptr);
      }
    });
    return std::move(raster).flatten(on_white);
  }

 private:
  // Once this has run, the destructor runs even if the other constructor throws.
  PngReader()
      : png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &reason_, on_error,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}

  // libpng leaves `work` by a jump, so nothing in it may have a destructor.
  template <class Work>
  void guard(Work work) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG file cannot be read: {}", reason_);
    work();
  }

  static void on_error(png_structp png, const char* reason) {
    *static_cast<std::string*>(png_get_error_ptr(png)) = reason;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep into, std::size_t bytes) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "it ends too soon");
    std::memcpy(into, unread.data(), bytes);
    unread.remove_prefix(bytes);
  }

  std::string reason_;
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

Header read_png_header(std::string_view file) {
  return {PngReader(file).size(), Orientation::from_exif(find_exif(file))};
}

class PngWriter {
 public:
  PngWriter()
      : png_(png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr)),
        info_(png_create_info_struct(png_)) {}
  PngWriter(const PngWriter&) = delete;
  ~PngWriter() { png_destroy_write_struct(&png_, &info_); }

  std::string encode(const Picture& picture) {
    if (info_ == nullptr) throw std::bad_alloc();
    // With room for the worst case, nothing throws through libpng.
    file_.reserve(2 * picture.rgb.size() + 4096);
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG file cannot be written");
    png_set_write_fn(png_, &file_, on_write, [](png_structp) {});
    png_set_IHDR(png_, info_, picture.size.width, picture.size.height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    // A photograph repeats little, so searching it for repeats is mostly wasted time.
    png_set_filter(png_, PNG_FILTER_TYPE_BASE, PNG_FILTER_PAETH);
    png_set_compression_strategy(png_, Z_RLE);
    png_write_info(png_, info_);
    for (int y = 0; y < picture.size.height; ++y) png_write_row(png_, picture.row(y));
    png_write_end(png_, nullptr);
    return std::move(file_);
  }

 private:
  static void on_write(png_structp png, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), count);
  }

  std::string file_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

const Format png_format{read_png_header,
                        [](std::string_view file) { return PngReader(file).decode(); },
                        [](const Picture& picture, int) { return PngWriter().encode(picture); }};

}  // namespace keel::media
