#pragma once

#include <memory>
#include <optional>

#include "cli/load_options.h"
#include "cli/planned_device.h"
#include "engine/leader.h"
#include "server/served_model.h"

namespace keel::cli {

Task task_of(ModelKind kind);

// Puts a checkpoint, a device and an engine together, and owns them.
class LocalModel {
 public:
  // Refuses a model of another task than `need`, if there is one, before loading it.
  explicit LocalModel(const LoadOptions& options, std::optional<Task> need = Task::generate);

  ServedModel& served() { return served_; }
  ops::Plan& plan() { return device_.value().plan(); }

 private:
  Device& device() const { return device_.value().device(); }
  const Decoder& lead(const LoadOptions& options, EngineOptions& engine);
  EngineOptions engine_options(const LoadOptions& options) const;
  void load_decoder(const Checkpoint& checkpoint, const LoadOptions& options);
  void load_transcriber(const Checkpoint& checkpoint, const LoadOptions& options);
  void load_speaker(const Checkpoint& checkpoint, const LoadOptions& options);
  void load_voice(const Checkpoint& checkpoint, const LoadOptions& options, PlannedDevice& device,
                  std::optional<std::size_t> cache_bytes);
  void load_painter(const Checkpoint& pipeline, const LoadOptions& options);
  void load_encoder(const Checkpoint& checkpoint, const LoadOptions& options);
  void expect_tokenizer(const Checkpoint& checkpoint, const LoadOptions& options, int vocabulary);
  void report(DType dtype, const std::string& memory) const;

  std::optional<PlannedDevice> device_;
  std::optional<PlannedDevice> voice_device_;  // for a decoder's voice, which has its own thread
  LoadedModel model_;                          // one of these four, or the first with the last
  LoadedPoolingModel encoder_;
  LoadedPictureModel painter_;
  LoadedSpeechModel voice_;
  std::optional<Leader> leader_;
  ServedModel served_;
};

}  // namespace keel::cli
