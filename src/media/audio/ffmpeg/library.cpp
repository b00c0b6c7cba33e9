#include "media/audio/ffmpeg/library.h"

#include <dlfcn.h>

#include <array>
#include <cstdio>

#include "media/audio/sound.h"

namespace keel::media::ffmpeg {
namespace {

// No honest recording needs this much at once, whatever its headers say.
constexpr std::size_t kLargestAllocation = std::size_t{256} << 20;

thread_local std::array<char, 160> complaint;

void on_log(void*, int level, const char* format, va_list arguments) {
  if (level > AV_LOG_ERROR || complaint[0] != 0) return;
  std::vsnprintf(complaint.data(), complaint.size(), format, arguments);
}

void* found(void* address) {
  if (address == nullptr) {
    refuse_without_ffmpeg(fmt::format("they cannot be loaded ({})", ::dlerror()));
  }
  return address;
}

Library load() {
  // Only the major versions of the headers have the same structures.
  const auto open = [](const char* name, int version) {
    return found(::dlopen(fmt::format("lib{}.so.{}", name, version).c_str(), RTLD_LAZY));
  };
  Library library{};
#define KEEL_FIND(name) \
  library.name = reinterpret_cast<decltype(&::name)>(found(::dlsym(from, #name)));
  void* from = open("avformat", LIBAVFORMAT_VERSION_MAJOR);  // brings libavcodec and libavutil
  KEEL_AVFORMAT_FUNCTIONS(KEEL_FIND)
  from = open("swresample", LIBSWRESAMPLE_VERSION_MAJOR);
  KEEL_SWRESAMPLE_FUNCTIONS(KEEL_FIND)
#undef KEEL_FIND
  library.av_log_set_callback(on_log);
  library.av_max_alloc(kLargestAllocation);
  return library;
}

}  // namespace

const Library& av() {
  static const Library library = load();
  return library;
}

std::string take_complaint() {
  std::string text = complaint.data();
  complaint[0] = 0;
  // It may quote the file's bytes.
  std::erase_if(text, [](unsigned char c) { return c < ' ' || c > '~'; });
  return text;
}

std::string explain(int code) {
  if (std::string text = take_complaint(); !text.empty()) return text;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av().av_strerror(code, text.data(), text.size());
  return text.data();
}

}  // namespace keel::media::ffmpeg
