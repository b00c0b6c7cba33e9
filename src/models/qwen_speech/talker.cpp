#include "models/qwen_speech/talker.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"
#include "base/units.h"
#include "layers/flat_batch.h"
#include "models/qwen_speech/codec_shape.h"
#include "ops/noise.h"

namespace keel::models::qwen_speech {
namespace {

// A part's first frame leaves alone, and its chunks then double up to this.
constexpr int kUsualChunk = 8;
// Running streams wait for these.
constexpr int kHostPromptRows = 128;

int count_pages(const layers::Loader& load, const TalkerShape& shape, std::size_t page_bytes,
                const SpeechLimits& limits, int streams) {
  const std::size_t available = load.device().memory().available;
  const std::size_t left = available - std::min(available, load.weight_bytes());
  require(limits.cache_bytes <= left, "--kv-cache-memory-bytes asks for {}, but {} has {} to spare",
          format_bytes(limits.cache_bytes.value_or(0)), load.device().name(), format_bytes(left));
  const std::size_t bytes =
      limits.cache_bytes.value_or(std::min(shape.usual_cache_bytes, left / 4));
  const std::size_t useful = std::size_t{2} * streams * kMostFrames / ops::kPageTokens;
  return static_cast<int>(std::clamp<std::size_t>(bytes / page_bytes, 1, useful));
}

}  // namespace

struct Talker::Part {
  Part(Talker& talker, int page_count, int most_frames)
      : owner(talker),
        pages(talker.free_pages_.end() - page_count, talker.free_pages_.end()),
        most_frames(most_frames) {
    owner.free_pages_.resize(owner.free_pages_.size() - page_count);
    ++owner.open_parts_;
  }
  Part(const Part&) = delete;
  ~Part() {
    owner.free_pages_.insert(owner.free_pages_.end(), pages.begin(), pages.end());
    --owner.open_parts_;
  }

  Talker& owner;
  std::vector<PageId> pages;
  int most_frames;
  int position = 0;
  int axis_offset = 0;  // pictures take fewer positions than rows
  int row = 0;          // of the packet
  int frames = 0;
  std::vector<Token> last_frame;
  std::vector<ops::Adjustment> penalties;
  std::vector<Token> unsent;
};

struct Talker::Speech final : Memory {
  static Speech& of(const Work& work) { return static_cast<Speech&>(*work.memory); }

  int number = -1;
  std::unique_ptr<Part> part;  // null once it has ended
  int frames = 0;              // of all parts
};

Talker::Talker(layers::Loader& load, TalkerShape shape, const CodeTables& tables,
               const SpeechLimits& limits)
    : device_(load.device()),
      shape_(std::move(shape)),
      tables_(tables),
      streams_(count_streams(load, limits)),
      model_(load, shape_, tables, streams_),
      pages_(count_pages(load, shape_, model_.talker().page_bytes(), limits, streams_)),
      prompts_(load, {"talker prompt", ops::Lane::prompt, load.max_rows(), pages_,
                      !shape_.talker.rope.axes.empty()}),
      steps_(load, {"talker step", ops::Lane::decode, streams_, pages_,
                    !shape_.talker.rope.axes.empty()}),
      prompt_rows_(load.rows("talker prompt", shape_.talker.hidden, DType::f32)),
      step_rows_{load.array<float>("talker step", streams_, shape_.talker.hidden), DType::f32,
                 streams_, shape_.talker.hidden, shape_.talker.hidden},
      codes_(load.array<Token>("talker codes", streams_, shape_.groups)),
      scales_(load.array<float>("talker scales", streams_, 2)),
      draws_(load.array<ops::SampleRow>("talker draws", streams_, shape_.groups)),
      penalties_(load.array<ops::Adjustment>("talker penalties", streams_, shape_.sound_codes())),
      graphs_(load.plan(), streams_, limits.graphs) {
  model_.talker().reserve_pages(load, pages_);
  for (int page = pages_; page-- > 0;) free_pages_.push_back(static_cast<PageId>(page));
  if (device_.is_host()) prompt_rows_.rows = std::min(prompt_rows_.rows, kHostPromptRows);
}

bool Talker::admit(const Conditioning& conditioning, const Packet& packet,
                   std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Speech>();
  auto& speech = static_cast<Speech&>(*memory);
  if (speech.number == packet.number || speech.frames == conditioning.most_frames) return true;
  int frames = std::min(packet.most_frames, kMostFrames);
  if (conditioning.most_frames)
    frames = std::min(frames, *conditioning.most_frames - speech.frames);
  const int tokens = packet.rows_before + frames;
  require(tokens <= shape_.talker.rope.context,
          "the speech may take {} positions, but the talker has {}", tokens,
          shape_.talker.rope.context);
  const int pages = ceil_div(tokens, ops::kPageTokens);
  require(pages <= pages_, "the speech may need {} of cache, but the talker has {}",
          format_bytes(pages * model_.talker().page_bytes()),
          format_bytes(pages_ * model_.talker().page_bytes()));
  if (pages > std::ssize(free_pages_) || open_parts_ == streams_) return false;
  speech.number = packet.number;
  speech.part = std::make_unique<Part>(*this, pages, frames);
  return true;
}

void Talker::run(std::span<Work> pass) {
  std::vector<Work*> open;
  for (Work& work : pass) {
    work.goes_on = Speech::of(work).part != nullptr;
    if (!work.goes_on) continue;
    pass_on_context(work);
    open.push_back(&work);
  }
  read_prompts(open);
  std::erase_if(open,
                [](Work* work) { return Speech::of(*work).part->row < work->input.rows_before; });
  if (open.empty()) return device_.synchronize();
  const std::vector<Token> codes = draw_frames(open);
  for (std::size_t row = 0; row < open.size(); ++row) {
    std::vector<Token> frame(shape_.groups);
    for (std::size_t group = 0; group < frame.size(); ++group)
      frame[group] = codes[group * (codes.size() / frame.size()) + row];
    take_frame(*open[row], std::move(frame));
  }
}

void Talker::pass_on_context(Work& work) const {
  const std::vector<Token> codes = std::exchange(work.input.codes, {});
  const int frames = static_cast<int>(codes.size()) / shape_.groups;
  for (int first = 0; first < frames; first += kLongestChunk) {
    const int end = std::min(first + kLongestChunk, frames);
    work.outputs.push_back(
        {.number = work.input.number,
         .rows = end - first,
         .codes = {codes.begin() + first * shape_.groups, codes.begin() + end * shape_.groups},
         .rows_before = end - first,
         .rows_after = frames - end,
         .is_last = false});
  }
}

void Talker::read_prompts(std::span<Work* const> open) {
  prompts_.clear();
  for (Work* work : open) {
    const int rows = std::min(work->input.rows_before - Speech::of(*work).part->row,
                              prompt_rows_.rows - prompts_.rows());
    if (rows <= 0) continue;
    const std::size_t columns = prompt_rows_.columns;
    device_.upload(prompt_rows_.row<float>(prompts_.rows()),
                   &work->input.values[Speech::of(*work).part->row * columns],
                   sizeof(float) * rows * columns);
    place(prompts_, *work, rows);
  }
  if (prompts_.rows() > 0) model_.talker()(prompts_.send(), prompt_rows_);
}

// Adds the packet's next rows to a batch. It has axes for all its `rows_before`, or for none.
void Talker::place(layers::BatchPort& port, Work& work, int rows) const {
  Part& part = *Speech::of(work).part;
  std::span<const std::int32_t> axes = work.input.axes;
  if (!axes.empty()) part.axis_offset = axes.back() + 1 - work.input.rows_before;
  axes = axes.empty() || part.row >= work.input.rows_before
             ? axes.first(0)
             : axes.subspan(part.row * ops::kRopeAxes, rows * ops::kRopeAxes);
  const std::span pages(part.pages.data(), ceil_div(part.position + rows, ops::kPageTokens));
  port.add(part.position, rows, pages, axes, part.axis_offset);
  part.position += rows;
  part.row += rows;
}

ops::SampleRow Talker::draw_of(const Work& work, int group) const {
  const Part& part = *Speech::of(work).part;
  ops::SampleRow draw = group == 0 ? shape_.first_draw : shape_.other_draws;
  draw.noise_key =
      ops::noise_key(ops::mix(work.conditioning->seed, work.input.number), group, part.frames);
  if (group > 0) return draw;
  draw.adjustment_count = static_cast<int>(part.penalties.size());
  draw.allowed.low = {0, shape_.sound_codes()};
  if (part.frames >= shape_.least_frames) draw.allowed.high = {shape_.end, shape_.end + 1};
  return draw;
}

// Returns a run of rows for each group, which may end in padding.
std::vector<Token> Talker::draw_frames(std::span<Work* const> stepping) {
  const auto count = static_cast<int>(stepping.size());
  const int graph = graphs_.size_for(count);
  const int size = std::max(graph, count);
  const Matrix residual = step_rows_.top(size);
  std::vector<float> inputs(std::size_t{1} * size * residual.columns);
  FrameColumns frames(size, shape_.groups);
  std::vector<ops::SampleRow> draws(frames.codes.size());
  std::vector<ops::Adjustment> penalties;
  steps_.clear();
  for (int row = 0; row < count; ++row) {
    Work& work = *stepping[row];
    const Part& part = *Speech::of(work).part;
    const std::size_t own = std::min(part.row, work.input.rows - 1);
    std::copy_n(&work.input.values[own * residual.columns], residual.columns,
                &inputs[row * residual.columns]);
    frames.set(row, part.last_frame);
    for (int group = 0; group < shape_.groups; ++group)
      draws[group * size + row] = draw_of(work, group);
    draws[row].first_adjustment = static_cast<int>(penalties.size());
    penalties.insert(penalties.end(), part.penalties.begin(), part.penalties.end());
    place(steps_, work, 1);
  }
  steps_.pad(size);
  const ops::Batch batch = steps_.send();
  layers::upload(device_, residual.row<float>(0), inputs);
  layers::upload(device_, codes_, frames.codes);
  layers::upload(device_, scales_, frames.scales);
  layers::upload(device_, draws_, draws);
  if (!penalties.empty()) layers::upload(device_, penalties_, penalties);
  const auto step = [&] {
    tables_.add_frames(codes_, scales_, residual);
    model_.draw(batch, residual, {draws_, penalties_, codes_});
  };
  graph > 0 ? graphs_.replay(size, 0, step) : step();
  std::vector<Token> codes(frames.codes.size());
  device_.download(codes.data(), codes_, sizeof(Token) * codes.size());
  device_.synchronize();
  return codes;
}

void Talker::take_frame(Work& work, std::vector<Token> frame) const {
  Speech& speech = Speech::of(work);
  Part& part = *speech.part;
  if (std::ranges::count(frame, ops::kNoToken) > 0) {
    work.error = "the talker's logits are not finite";
    return;
  }
  bool ends = frame[0] == shape_.end;
  if (!ends) {
    part.unsent.insert(part.unsent.end(), frame.begin(), frame.end());
    if (std::ranges::count(part.penalties, frame[0], &ops::Adjustment::token) == 0)
      part.penalties.push_back({frame[0], shape_.repetition_penalty, 0});
    part.last_frame = std::move(frame);
    ends = ++speech.frames == work.conditioning->most_frames;
    if (++part.frames == part.most_frames && !ends)
      work.error = fmt::format("the model did not stop speaking within {} frames", part.frames);
  }
  const int unsent = static_cast<int>(part.unsent.size()) / shape_.groups;
  if (ends || unsent >= std::clamp(part.frames - unsent, 1, kUsualChunk)) {
    work.outputs.push_back({.number = work.input.number,
                            .rows = unsent,
                            .codes = std::exchange(part.unsent, {}),
                            .is_last = ends});
  }
  work.goes_on = !ends && (work.input.is_last || part.row < work.input.rows);
  if (!work.goes_on) part.row = 0;
  if (ends) speech.part.reset();
}

}  // namespace keel::models::qwen_speech
