#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/bench.h"
#include "cli/load_options.h"
#include "cli/serve_options.h"
#include "media/audio/writer.h"
#include "pipeline/pictures/commission.h"
#include "pipeline/speech/utterance.h"
#include "pipeline/transcription/options.h"
#include "server/audio/formats.h"
#include "verify/verify.h"

namespace keel::cli {

// What `chat` and `generate` ask. What is left empty comes from the checkpoint.
struct TerminalOptions {
  std::optional<std::string> prompt;
  std::optional<std::string> system_prompt;
  std::optional<int> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int> top_k;
  std::optional<std::int64_t> seed;
  std::vector<std::string> stops;
};

inline constexpr char kDefaultTranscriber[] = "openai/whisper-small";

struct TranscribeOptions {
  std::vector<std::string> arguments;  // the files, perhaps after a model
  transcription::Options search;
  TranscriptFormat format = TranscriptFormat::text;
  std::string output_folder;  // empty: standard output
};

inline constexpr char kDefaultSpeaker[] = "rhasspy/piper-voices:en_US-ljspeech-medium";

struct SpeakOptions {
  std::vector<std::string> arguments;  // the text, perhaps after a model
  speech::Utterance utterance;
  std::optional<media::AudioFormat> format;  // empty: by the output's name, or else wav
  std::string output;                        // empty: standard output
};

inline constexpr char kDefaultPainter[] = "Qwen/Qwen-Image";
inline constexpr char kDefaultEditor[] = "Qwen/Qwen-Image-Edit-2511";

struct ImageOptions {
  std::vector<std::string> arguments;  // the prompt, perhaps after a model
  pictures::Commission commission;
  std::string output = "image.png";
};

struct QuantizeOptions {
  std::string model;
  std::string folder;
  WeightFormat format = WeightFormat::int4;
  std::optional<int> threads;
};

struct BaselinePaths {
  std::optional<std::string> against;
  std::optional<std::string> save_to;
};

struct BenchOptions {
  bench::Options run{.cells = {}};  // with no cells, the standard ones for the device
  bool json = false;
  bool profile = false;
  BaselinePaths baselines;
};

struct VerifyOptions {
  verify::Options run;
  std::optional<int> long_prompt;  // these two otherwise follow the device and the stall budget
  std::optional<double> max_gap_ms;
  bool json = false;
  BaselinePaths baselines;
};

struct DoctorOptions {
  bool tunes = false;
  bool json = false;
};

}  // namespace keel::cli
