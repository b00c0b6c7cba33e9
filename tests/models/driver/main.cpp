// `draft_driver MODEL DEVICE DTYPE` runs one sequence, a step for each line of its input:
//   prompt POSITION TOKEN...
//   verify POSITION REPLAYED TOKEN...   all tokens but the first are drafts
//   guess POSITION TOKEN...             prints a line of the draft head's logits for each token

#include <fmt/format.h>

#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>

#include "backends/open.h"
#include "base/error.h"
#include "base/rounding.h"
#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "models/registry.h"
#include "state/drafter.h"

namespace keel {
namespace {

constexpr int kMaxRows = 128;
constexpr int kPages = 32;
constexpr int kMaxDrafts = 3;

class Sequence {
 public:
  Sequence(const Decoder& model, Device& device)
      : model_(model),
        device_(device),
        rows_(matrix(kMaxRows, model.info().hidden)),
        logits_(matrix(1, model.info().vocabulary)) {
    for (const StateSpec& state : model.info().states) {
      const bool is_slot = state.kind == StateKind::slot;
      const std::size_t stride = round_up(state.bytes * (is_slot ? 1 : ops::kPageTokens), 256);
      std::byte* base = is_slot ? allocate(stride, std::byte{0}) : allocate(kPages * stride);
      states_.push_back({base, stride});
    }
    std::vector<PageId> pages;
    for (int page = kPages - 1; page >= 0; --page) pages.push_back(PageId{page});
    pages_ = upload(pages);
  }

  void forward(ops::Lane lane, int position, int replayed, const std::vector<Token>& tokens) {
    const Step step = step_of(lane, position, replayed, tokens);
    model_.embed(step, rows_.top(step.batch.rows));
    model_.forward(step, rows_.top(step.batch.rows));
  }

  void guess(int position, const std::vector<Token>& tokens) {
    const Drafter& head = *model_.drafter();
    head.recall(step_of(ops::Lane::decode, position, 0, {tokens.at(0)}), rows_.top(1));
    for (const Token token : tokens) {
      head.guess(step_of(ops::Lane::decode, position++, 0, {token}), rows_.top(1), logits_);
      std::vector<float> logits(logits_.columns);
      device_.download(logits.data(), logits_.data, sizeof(float) * logits.size());
      device_.synchronize();
      fmt::print("{}\n", fmt::join(logits, " "));
    }
  }

 private:
  // Unless told otherwise, full of NaN.
  std::byte* allocate(std::size_t bytes, std::byte value = std::byte{0xff}) {
    std::byte* memory = buffers_.emplace_back(device_.allocate(bytes)).get();
    device_.fill(memory, value, bytes);
    return memory;
  }

  Matrix matrix(int rows, int columns) {
    return {allocate(sizeof(float) * rows * columns), DType::f32, rows, columns, columns};
  }

  template <class T>
  const T* upload(const std::vector<T>& values) {
    std::byte* memory = allocate(sizeof(T) * values.size());
    device_.upload(memory, values.data(), sizeof(T) * values.size());
    device_.synchronize();
    return reinterpret_cast<const T*>(memory);
  }

  Step step_of(ops::Lane lane, int position, int replayed, const std::vector<Token>& tokens) {
    const int rows = static_cast<int>(tokens.size());
    require(rows <= kMaxRows && position + rows <= kPages * ops::kPageTokens, "too many tokens");
    const bool decodes = lane == ops::Lane::decode;
    std::vector<std::int32_t> positions(rows);
    std::iota(positions.begin(), positions.end(), position);
    const ops::Segment segment{.rows = rows,
                               .first_position = position,
                               .own = {0, position + rows},
                               .slot = SlotId{0},
                               .drafts = decodes ? rows - 1 : 0,
                               .replayed = replayed};
    return {{.rows = rows,
             .decode_rows = decodes ? rows : 0,
             .segment_count = 1,
             .decode_segments = decodes ? 1 : 0,
             .longest_prompt_segment = decodes ? 0 : rows,
             .tokens = upload(tokens),
             .positions = upload(positions),
             .row_segments = upload(std::vector<std::int32_t>(rows)),
             .segments = upload(std::vector{segment}),
             .pages = pages_},
            states_};
  }

  const Decoder& model_;
  Device& device_;
  std::vector<Buffer> buffers_;
  Matrix rows_;
  Matrix logits_;
  std::vector<StateView> states_;
  const PageId* pages_ = nullptr;
};

void run(const std::string& path, std::string_view device, DType dtype) {
  ThreadPool pool(1);
  const std::unique_ptr<ops::Backend> backend = open_backend(device, pool);
  ops::Plan plan(*backend, kMaxRows);
  const LoadedModel model =
      load_model(*open_checkpoint(path, LoadFormat::stored), plan,
                 {.dtype = dtype, .max_drafts = kMaxDrafts, .draft_head = true});
  plan.allocate_scratch();
  Sequence sequence(*model.decoder, backend->device());
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string command;
    int position = 0;
    int replayed = 0;
    words >> command >> position;
    if (command == "verify") words >> replayed;
    const std::vector<Token> tokens(std::istream_iterator<Token>(words), {});
    if (command == "guess") {
      sequence.guess(position, tokens);
    } else {
      sequence.forward(command == "prompt" ? ops::Lane::prompt : ops::Lane::decode, position,
                       replayed, tokens);
    }
  }
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) {
  try {
    keel::require(count == 4, "usage: draft_driver MODEL DEVICE float32|bfloat16");
    const bool exact = arguments[3] == name_of(keel::DType::f32);
    keel::run(arguments[1], arguments[2], exact ? keel::DType::f32 : keel::DType::bf16);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
