#pragma once

#include "checkpoint/checkpoint.h"
#include "layers/batch_port.h"
#include "layers/causal_stack.h"
#include "models/llama_blocks.h"
#include "ops/sample.h"
#include "state/speech_model.h"

namespace keel::models::speaking {

// Of one part of a request.
inline constexpr int kMostFrames = 8192;

inline constexpr const char* kClipNotFinite =
    "the clip's encoding is no numbers; --dtype float32 may help";

// The most requests that hold state at once, where a step takes `rows_each` for one.
int count_streams(const layers::Loader& load, const SpeechLimits& limits, int usual, int rows_each);

Config drawing_of(const Checkpoint& checkpoint);
// From the keys with that prefix in a generation_config.json. `switch_key` can turn sampling off.
ops::SampleRow read_draw(const Config& config, const std::string& prefix,
                         std::string_view switch_key,
                         ops::SampleRow usual = {.temperature = 0.9F, .top_k = 50});
// Rejects a token that the vocabulary lacks.
Token read_below(const Config& config, std::string_view key, int vocabulary,
                 std::optional<Token> usual = {});

// `root` is the prefix of the layers' tensors.
layers::CausalStack stack_of(layers::Loader& load, const std::string& name,
                             const LlamaBlocks& blocks, const std::string& root);
// In fp32, each at the kernels' alignment.
Matrix rows_for(layers::Loader& load, const std::string& name, int rows, int columns);

// The steps of a small model that starts anew in each frame. Its pages go by the row, so its
// batches are fixed, and a graph can hold them all.
class InnerSteps {
 public:
  // The first step has `first_rows` for each stream, and the others one. It reserves the pages.
  InnerSteps(layers::Loader& load, layers::CausalStack& stack, int streams, int steps,
             int first_rows);

  ops::Batch operator()(int step, int streams) const;

 private:
  int first_rows_;
  std::vector<ops::Batch> batches_;
};

// A request's hold on one of a stage's slots. It should have one only within a part, or it could
// keep it from a token loop's other requests while it waits for their pages.
class SlotHold : public Stage::Memory {
 public:
  explicit SlotHold(std::vector<int>& free_slots) : free_slots_(free_slots) {}
  SlotHold(const SlotHold&) = delete;
  ~SlotHold() override { close(); }

  static SlotHold& of(const Stage::Work& work) { return static_cast<SlotHold&>(*work.memory); }

  // False if there is none to be had.
  bool open();
  void close();
  int slot() const { return slot_; }

  int position = 0;  // since it was opened

 private:
  std::vector<int>& free_slots_;
  int slot_ = -1;
};

// The codes of these packets' frames, with a run of rows for each group.
std::vector<Token> by_group(std::span<Stage::Work* const> chunks, int groups);

// The numbers below `count`, with 0 at the back.
std::vector<int> all_slots(int count);

}  // namespace keel::models::speaking
