#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "cli/command_line.h"
#include "cli/lora_flag.h"
#include "engine/engine.h"
#include "models/registry.h"
#include "runtime/collectives.h"
#include "server/served_model.h"

namespace keel::cli {

// Which model to run, and how.
struct LoadOptions {
  std::string model;
  std::vector<std::string> names;  // empty: `model`
  std::string device = "auto";
  std::optional<int> threads;
  RankLayout ranks;
  std::shared_ptr<Links> links;  // once there are several
  std::vector<std::string> skipped_kernels;
  std::optional<std::string> chat_template;  // a file, or the template itself
  std::shared_ptr<const Json> template_defaults;
  reply::StyleChoice style;
  LoadFormat format = LoadFormat::stored;
  ModelOptions weights;
  std::vector<LoraModule> adapters;
  std::optional<int> max_rows;
  EngineOptions engine{.supervision = {.stall_budget = 0.25}};
  bool language_model_only = false;
  bool offloads = false;
  std::optional<std::string> voices_folder;
  media::PixelBounds picture_pixels;
  PicturePolicy picture_policy;
  std::size_t picture_cache_bytes = 512 * kMiB;

  Links::Place place() const { return links ? links->place() : Links::Place{}; }
  // What this rank should open.
  std::string own_device() const;
  // The model's folder or file, with what `format` needs of it downloaded.
  std::string fetch_model() const;
};

// The options must outlive the command line.
void declare_model(const Flags& flags, LoadOptions& options);
void declare_voices(const Flags& flags, LoadOptions& options);
void declare_engine(const Flags& flags, LoadOptions& options);
void declare_pictures(const Flags& flags, LoadOptions& options);
void declare_painting(const Flags& flags, LoadOptions& options);
// MODEL, and all of those but the third.
void declare_load(const Flags& flags, LoadOptions& options);

}  // namespace keel::cli
