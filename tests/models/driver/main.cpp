// `model_driver MODEL DEVICE MODE` runs one sequence, a step for each line of its input:
//   prompt POSITION TOKEN...
//   verify POSITION REPLAYED TOKEN...   all tokens but the first are drafts
//   guess POSITION TOKEN...             prints a line of the draft head's logits for each token
//   encode POSITIONS FILE...            takes pairs; the last file holds the sequence's source
//   logits                              prints a line for each row of the last step
//   align ROW                           has the next step print its alignment, from that row on
// MODE is a dtype or a quantization, and may be followed by "mtp" to load the draft head, or by
// "generate" for the input of generate.h instead.

#include <fmt/format.h>

#include <iostream>
#include <iterator>
#include <numeric>
#include <optional>
#include <sstream>
#include <utility>

#include "backends/open.h"
#include "base/error.h"
#include "base/rounding.h"
#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "generate.h"
#include "models/registry.h"
#include "state/drafter.h"
#include "state/source.h"

namespace keel {
namespace {

constexpr int kMaxRows = 128;
constexpr int kPages = 32;  // of the sequence's own; those of sources follow
constexpr int kAllPages = 256;
constexpr int kMaxDrafts = 3;

class Sequence {
 public:
  Sequence(const Decoder& model, Device& device)
      : model_(model),
        device_(device),
        rows_(matrix(kMaxRows, model.info().residual_columns())),
        logits_(matrix(kMaxRows, model.info().vocabulary)) {
    for (const StateSpec& state : model.info().states) {
      const bool is_slot = state.kind == StateKind::slot;
      const std::size_t stride = round_up(state.bytes * (is_slot ? 1 : ops::kPageTokens), 256);
      std::byte* base = is_slot ? allocate(stride, std::byte{0}) : allocate(kAllPages * stride);
      states_.push_back({base, stride});
    }
    for (int page = kAllPages - 1; page >= 0; --page) page_ids_.push_back(PageId{page});
    pages_ = upload(page_ids_);
  }

  void encode(const std::vector<Source>& sources) {
    std::vector<SourceEncoder::Target> targets;
    int next = kPages;
    for (const Source& source : sources) {
      model_.source_encoder()->check(source);
      const int count = ceil_div(source.positions, ops::kPageTokens);
      require(next + count <= kAllPages, "too many positions");
      targets.push_back({&source, std::span(page_ids_).subspan(next, count)});
      source_ = {next, source.positions};
      next += count;
    }
    model_.source_encoder()->encode(targets, states_);
    device_.synchronize();
  }

  void align_from(int row) { aligned_row_ = row; }

  void forward(ops::Lane lane, int position, int replayed, const std::vector<Token>& tokens) {
    Step step = step_of(lane, position, replayed, tokens);
    last_rows_ = step.batch.rows;
    if (const std::optional<int> first = std::exchange(aligned_row_, std::nullopt)) {
      const DecoderInfo& info = model_.info();
      step.alignment = {*first,
                        matrix(last_rows_ - *first, info.alignment_heads * info.encoder_context)};
    }
    model_.embed(step, rows_.top(last_rows_));
    model_.forward(step, rows_.top(last_rows_));
    print(step.alignment.weights);
  }

  void print_logits() {
    model_.logits(rows_.top(last_rows_), logits_.top(last_rows_));
    print(logits_.top(last_rows_));
  }

  void guess(int position, const std::vector<Token>& tokens) {
    const Drafter& head = *model_.drafter();
    head.recall(step_of(ops::Lane::decode, position, 0, {tokens.at(0)}), rows_.top(1));
    for (const Token token : tokens) {
      head.guess(step_of(ops::Lane::decode, position++, 0, {token}), rows_.top(1), logits_.top(1));
      print(logits_.top(1));
    }
  }

 private:
  void print(const Matrix& rows) {
    std::vector<float> values(rows.columns);
    for (int row = 0; row < rows.rows; ++row) {
      device_.download(values.data(), rows.row<float>(row), sizeof(float) * values.size());
      device_.synchronize();
      fmt::print("{}\n", fmt::join(values, " "));
    }
  }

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
                               .encoder = source_,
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
  std::vector<PageId> page_ids_;
  const PageId* pages_ = nullptr;
  ops::PageList source_;
  int last_rows_ = 0;
  std::optional<int> aligned_row_;
};

void obey(const std::string& line, Sequence& sequence) {
  std::istringstream words(line);
  std::string command;
  words >> command;
  if (command == "encode") return sequence.encode(read_sources(words));
  if (command == "logits") return sequence.print_logits();
  int position = 0;
  int replayed = 0;
  words >> position;
  if (command == "align") return sequence.align_from(position);
  if (command == "verify") words >> replayed;
  const std::vector<Token> tokens(std::istream_iterator<Token>(words), {});
  if (command == "guess") return sequence.guess(position, tokens);
  sequence.forward(command == "prompt" ? ops::Lane::prompt : ops::Lane::decode, position, replayed,
                   tokens);
}

ModelOptions options_for(std::string_view mode, bool draft_head) {
  ModelOptions options{.max_drafts = kMaxDrafts, .draft_head = draft_head};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (mode == name_of(dtype)) options.dtype = dtype;
  }
  for (const WeightFormat format : {WeightFormat::int8, WeightFormat::int4}) {
    if (mode == name_of(format)) options.quantization = format;
  }
  require(options.dtype || options.quantization, "{} is no dtype or quantization", mode);
  return options;
}

void run(const std::string& path, std::string_view device, std::string_view mode,
         std::string_view task) {
  ThreadPool pool(1);
  const std::unique_ptr<ops::Backend> backend = open_backend(device, pool);
  ops::Plan plan(*backend, kMaxRows);
  const LoadedModel model = load_model(*open_checkpoint(path, LoadFormat::stored), plan,
                                       options_for(mode, task == "mtp"));
  plan.log();
  if (task == "generate") return generate(*model.decoder, plan);
  plan.allocate_scratch();
  Sequence sequence(*model.decoder, backend->device());
  for (std::string line; std::getline(std::cin, line);) obey(line, sequence);
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) {
  try {
    keel::require(count == 4 || count == 5, "usage: model_driver MODEL DEVICE MODE [mtp|generate]");
    keel::run(arguments[1], arguments[2], arguments[3], count == 5 ? arguments[4] : "");
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
