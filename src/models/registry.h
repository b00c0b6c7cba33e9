#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/tensor_store.h"
#include "layers/host_help.h"
#include "ops/kv_cache.h"
#include "ops/plan.h"
#include "state/decoder.h"
#include "state/picture_model.h"
#include "state/pooling_model.h"
#include "state/speech_model.h"

namespace keel {

class Checkpoint;
class Collectives;
class Links;

struct ModelOptions {
  std::optional<DType> dtype;                // empty: chosen from the checkpoint and the device
  std::optional<DType> kv_cache_dtype;       // empty: the served dtype
  std::optional<WeightFormat> quantization;  // with an encoder, unless weights are random
  int max_drafts = 0;                        // that a step may take back
  bool draft_head = false;                   // load the checkpoint's MTP head
  int max_picture_tokens = 0;                // in one picture; 0 leaves the vision tower out
  ops::CacheCodes kv_cache_codes = ops::CacheCodes::none;
  bool w4a8 = false;
  std::vector<std::string> adapters;  // their folders, from AdapterId 1
  Collectives* ranks = nullptr;       // if there are several; it must outlive the model
  HostHelp host;
  bool takes_sounds = false;  // load the audio tower
  Links* links = nullptr;     // between the ranks of a model that makes pictures
};

struct LoadedModel {
  std::unique_ptr<Decoder> decoder;  // owns its weights and arena
  DType dtype = DType::f32;
  std::size_t weight_bytes = 0;  // the next two included
  std::size_t draft_head_bytes = 0;
  std::size_t vision_bytes = 0;
  std::size_t arena_bytes = 0;
};

struct LoadedPoolingModel {
  std::unique_ptr<PoolingModel> model;  // owns its weights and arena
  bool lowercases = false;              // texts are to be lowercased before they are tokenized
  DType dtype = DType::f32;
  std::size_t weight_bytes = 0;
  std::size_t arena_bytes = 0;
};

struct LoadedSpeechModel {
  std::unique_ptr<SpeechModel> model;  // owns its weights and arena
  DType dtype = DType::f32;
  std::size_t weight_bytes = 0;
  std::size_t arena_bytes = 0;
};

struct LoadedPictureModel {
  std::unique_ptr<PictureModel> model;  // owns its weights and arena
  DType dtype = DType::f32;
  std::size_t weight_bytes = 0;   // on the device
  std::size_t swapped_bytes = 0;  // of those, where two stages take turns
  std::size_t arena_bytes = 0;
};

enum class ModelKind {
  decoder,
  transcriber,   // a decoder whose sources are windows of sound
  text_to_text,  // a decoder whose sources are texts
  embedder,
  reranker,
  speaker,
  painter,
};

// Throws if the checkpoint's family is not supported.
ModelKind kind_of(const Checkpoint& checkpoint);
bool speaks_replies(const Checkpoint& checkpoint);
PictureModel::Habits habits_of(const Checkpoint& pipeline);

// Builds the family that the checkpoint names, selects its kernels in `plan` and loads its
// weights. Throws, before any weight is read, if the checkpoint is inconsistent or cannot fit.
LoadedModel load_model(const Checkpoint& checkpoint, ops::Plan& plan, const ModelOptions& options);
// The same for an embedder or a reranker.
LoadedPoolingModel load_pooling_model(const Checkpoint& checkpoint, ops::Plan& plan,
                                      const ModelOptions& options, const PoolingLimits& limits);
// And for a speaker, or the stages that speak a decoder's replies.
LoadedSpeechModel load_speech_model(const Checkpoint& checkpoint, ops::Plan& plan,
                                    const ModelOptions& options, const SpeechLimits& limits);

// And for a painter. This one also allocates the plan's scratch memory.
LoadedPictureModel load_picture_model(const Checkpoint& pipeline, ops::Plan& plan,
                                      const ModelOptions& options, const PictureLimits& limits);

// The tensors that load_model() would take as matrices. It makes the same checks, and loads
// nothing.
std::vector<TensorSpec> list_matrices(const Checkpoint& checkpoint, ops::Backend& backend);

}  // namespace keel
