#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/bench.h"
#include "checkpoint/checkpoint.h"
#include "engine/engine.h"
#include "models/registry.h"
#include "pipeline/transcription/options.h"
#include "server/audio/formats.h"
#include "server/http.h"
#include "server/served_model.h"

namespace keel::cli {

// Which model to run, and how.
struct LoadOptions {
  std::string model;
  std::vector<std::string> names;  // empty: `model`
  std::string device = "auto";
  std::optional<int> threads;
  std::vector<std::string> skipped_kernels;
  std::optional<std::string> chat_template;  // a file, or the template itself
  LoadFormat format = LoadFormat::stored;
  ModelOptions weights;
  std::optional<int> max_rows;
  EngineOptions engine;
  bool language_model_only = false;
  media::PixelBounds picture_pixels;
  PicturePolicy picture_policy;
  std::size_t picture_cache_bytes = 512 * kMiB;
};

struct ServeOptions {
  http::Options http;
  std::vector<std::string> api_keys;
  bool logs_requests = true;
};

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

struct QuantizeOptions {
  std::string model;
  std::string folder;
  WeightFormat format = WeightFormat::int4;
  std::optional<int> threads;
};

struct BenchOptions {
  bench::Options run{.cells = {}};  // with no cells, the standard ones for the device
  bool json = false;
  bool profile = false;
};

}  // namespace keel::cli
