#pragma once

#include "models/speaking/code_tables.h"
#include "models/speaking/parts.h"
#include "ops/graphs.h"

namespace keel::models::speaking {

// A decoder that takes a step for each of its requests in a pass. A subclass draws from its states.
//
// A packet has either values or a frame of codes for each row. Those after `rows_before` each give
// a step, and the last of a part is followed by more until the model stops. Each step's row has the
// subclass's last input added, unless the packet has a frame for it.
class TokenLoop : public Stage {
 public:
  int max_rows() const final { return spec_.streams; }
  int rows_of(const Packet&) const final { return 1; }
  // A part gets all the pages that it may need, so it is never preempted.
  bool admit(const Conditioning& conditioning, const Packet& packet,
             std::unique_ptr<Memory>& memory) final;
  void run(std::span<Work> pass) final;

 protected:
  struct Spec {
    std::string root;  // of the layers' tensors
    int streams;
    int usual_chunk;     // a part's first frame leaves alone, and its chunks then double up to this
    int lead_steps = 0;  // before the one that completes the first frame
  };

  // What a subclass keeps of one part of a request.
  struct Progress {
    virtual ~Progress() = default;

    int steps = 0;
    std::vector<Token> input;
  };

  TokenLoop(layers::Loader& load, const LlamaBlocks& blocks, const CodeTables& tables, Spec spec,
            const SpeechLimits& limits);
  // Call it last of all that a model loads, as the cache is sized by what is left.
  void reserve_cache(layers::Loader& load, const SpeechLimits& limits, std::size_t usual_bytes);

  virtual std::unique_ptr<Progress> begin() const { return std::make_unique<Progress>(); }
  // Queues uploads for draw(), whose `size` rows may end in padding.
  virtual void prepare(std::span<Work* const>, int /*size*/) {}
  // From the states before the last norm. All that it queues must follow from their number.
  virtual void draw(Matrix states) const = 0;
  // Waits for the device, and calls conclude() for each request.
  virtual void take(std::span<Work* const> stepping, int size) = 0;

  static Progress& progress_of(const Work& work);
  static std::uint64_t noise_key_of(const Work& work, int group);
  // Waits for the device.
  std::vector<Token> fetch(const Token* drawn, int count) const;
  // Fails the request unless these are all tokens.
  static bool check_drawn(Work& work, std::span<const Token> drawn);
  // Ends a step, and perhaps its Progress. `frame` is empty if it has completed none.
  void conclude(Work& work, std::span<const Token> frame, bool stops) const;

  Device& device() const { return device_; }

 private:
  struct Part;
  struct Speech;

  void read_prompts(std::span<Work* const> open);
  void place(layers::BatchPort& port, Work& work, int rows) const;
  std::span<const Token> frame_at(const Packet& packet, int row) const;
  void step(std::span<Work* const> stepping);

  Device& device_;
  Spec spec_;
  int context_;
  int groups_;
  layers::CausalStack stack_;
  int pages_;
  std::vector<PageId> free_pages_;
  int open_parts_ = 0;
  layers::BatchPort prompts_;
  layers::BatchPort steps_;
  Matrix prompt_rows_;
  Matrix step_rows_;
  FramePort prompt_frames_;
  FramePort step_frames_;
  ops::Graphs graphs_;
};

}  // namespace keel::models::speaking
