#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libswresample/swresample.h>
}

#include <memory>
#include <string>

// FFmpeg is loaded when a file first needs it: linked, its hundred shared objects would slow every
// start, and the program would not run where they are missing.
namespace keel::media::ffmpeg {

// clang-format off
#define KEEL_AVFORMAT_FUNCTIONS(X) \
  X(av_frame_alloc) X(av_frame_free) X(av_free) X(av_get_bytes_per_sample) \
  X(av_get_packed_sample_fmt) X(av_log_set_callback) X(av_malloc) X(av_match_list) \
  X(av_max_alloc) X(av_packet_alloc) X(av_packet_free) X(av_packet_unref) \
  X(av_probe_input_buffer2) X(av_read_frame) X(av_strerror) X(avcodec_alloc_context3) \
  X(avcodec_find_decoder) X(avcodec_free_context) X(avcodec_get_name) X(avcodec_open2) \
  X(avcodec_parameters_to_context) X(avcodec_receive_frame) X(avcodec_send_packet) \
  X(avformat_alloc_context) X(avformat_close_input) X(avformat_open_input) \
  X(avio_alloc_context) X(avio_context_free) \
  X(av_dict_free) X(av_dict_set) X(av_frame_get_buffer) X(av_guess_format) \
  X(av_packet_rescale_ts) X(av_write_frame) X(av_write_trailer) X(avcodec_find_encoder_by_name) \
  X(avcodec_parameters_from_context) X(avcodec_receive_packet) X(avcodec_send_frame) \
  X(avformat_free_context) X(avformat_new_stream) X(avformat_write_header) X(avio_flush)
#define KEEL_SWRESAMPLE_FUNCTIONS(X) \
  X(swr_alloc_set_opts2) X(swr_convert) X(swr_free) X(swr_get_out_samples) X(swr_init)
// clang-format on

struct Library {
#define KEEL_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  KEEL_AVFORMAT_FUNCTIONS(KEEL_DECLARE)
  KEEL_SWRESAMPLE_FUNCTIONS(KEEL_DECLARE)
#undef KEEL_DECLARE
};

// Throws InvalidRequest if the libraries are missing.
const Library& av();

// The first error that FFmpeg logged on this thread since the last call, or nothing. Its demuxers
// report in no other way that they skipped damage.
std::string take_complaint();

// The complaint, or else what an error code means.
std::string explain(int code);

template <class T, auto release>
struct Releaser {
  void operator()(T* object) const { (av().*release)(&object); }
};

template <class T, auto release>
using Owned = std::unique_ptr<T, Releaser<T, release>>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

}  // namespace keel::media::ffmpeg
