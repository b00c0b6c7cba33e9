#include "models/speaking/token_loop.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"
#include "base/units.h"
#include "layers/flat_batch.h"
#include "ops/noise.h"

namespace keel::models::speaking {
namespace {

// Running streams wait for these.
constexpr int kHostPromptRows = 128;

}  // namespace

struct TokenLoop::Part {
  Part(TokenLoop& loop, int page_count, int most_frames)
      : owner(loop),
        progress(loop.begin()),
        pages(loop.free_pages_.end() - page_count, loop.free_pages_.end()),
        most_frames(most_frames) {
    owner.free_pages_.resize(owner.free_pages_.size() - page_count);
    ++owner.open_parts_;
  }
  Part(const Part&) = delete;
  ~Part() {
    owner.free_pages_.insert(owner.free_pages_.end(), pages.begin(), pages.end());
    --owner.open_parts_;
  }

  TokenLoop& owner;
  std::unique_ptr<Progress> progress;
  std::vector<PageId> pages;
  int most_frames;
  int position = 0;
  int axis_offset = 0;  // pictures take fewer positions than rows
  int row = 0;          // of the packet
  int frames = 0;
  Packet unsent;
};

struct TokenLoop::Speech final : Memory {
  static Speech& of(const Work& work) { return static_cast<Speech&>(*work.memory); }

  int number = -1;
  std::unique_ptr<Part> part;  // null once it has ended
  int frames = 0;              // of all parts
};

TokenLoop::TokenLoop(layers::Loader& load, const LlamaBlocks& blocks, const CodeTables& tables,
                     Spec spec, const SpeechLimits& limits)
    : device_(load.device()),
      spec_(std::move(spec)),
      context_(blocks.rope.context),
      groups_(tables.groups()),
      stack_(stack_of(load, "talker", blocks, spec_.root)),
      pages_(2 * spec_.streams * (kMostFrames / ops::kPageTokens)),
      prompts_(load, {"talker prompt", ops::Lane::prompt, load.max_rows(), pages_,
                      !blocks.rope.axes.empty()}),
      steps_(load,
             {"talker step", ops::Lane::decode, spec_.streams, pages_, !blocks.rope.axes.empty()}),
      prompt_rows_(load.rows("talker prompt", blocks.hidden, DType::f32)),
      step_rows_{load.array<float>("talker step", spec_.streams, blocks.hidden), DType::f32,
                 spec_.streams, blocks.hidden, blocks.hidden},
      prompt_frames_(load, tables, "talker prompt", load.max_rows()),
      step_frames_(load, tables, "talker step", spec_.streams),
      graphs_(load.plan(), spec_.streams, limits.graphs) {
  if (device_.is_host()) prompt_rows_.rows = std::min(prompt_rows_.rows, kHostPromptRows);
}

void TokenLoop::reserve_cache(layers::Loader& load, const SpeechLimits& limits,
                              std::size_t usual_bytes) {
  const std::size_t available = device_.memory().available;
  const std::size_t left = available - std::min(available, load.weight_bytes());
  require(limits.cache_bytes <= left, "--kv-cache-memory-bytes asks for {}, but {} has {} to spare",
          format_bytes(limits.cache_bytes.value_or(0)), device_.name(), format_bytes(left));
  const std::size_t bytes = limits.cache_bytes.value_or(std::min(usual_bytes, left / 4));
  pages_ = static_cast<int>(std::clamp<std::size_t>(bytes / stack_.page_bytes(), 1, pages_));
  stack_.reserve_pages(load, pages_);
  for (int page = pages_; page-- > 0;) free_pages_.push_back(static_cast<PageId>(page));
}

bool TokenLoop::admit(const Conditioning& conditioning, const Packet& packet,
                      std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Speech>();
  auto& speech = static_cast<Speech&>(*memory);
  if (speech.number == packet.number || speech.frames == conditioning.most_frames) return true;
  int frames = std::min(packet.most_frames, kMostFrames);
  if (conditioning.most_frames)
    frames = std::min(frames, *conditioning.most_frames - speech.frames);
  const int tokens = packet.rows_before + spec_.lead_steps + frames;
  require(tokens <= context_, "the speech may take {} positions, but the talker has {}", tokens,
          context_);
  const int pages = ceil_div(tokens, ops::kPageTokens);
  require(pages <= pages_, "the speech may need {} of cache, but the talker has {}",
          format_bytes(pages * stack_.page_bytes()), format_bytes(pages_ * stack_.page_bytes()));
  if (pages > std::ssize(free_pages_) || open_parts_ == spec_.streams) return false;
  speech.number = packet.number;
  speech.part = std::make_unique<Part>(*this, pages, frames);
  return true;
}

void TokenLoop::run(std::span<Work> pass) {
  std::vector<Work*> open;
  for (Work& work : pass) {
    work.goes_on = Speech::of(work).part != nullptr;
    if (!work.goes_on) continue;
    work.outputs = std::exchange(work.input.enclosed, {});
    open.push_back(&work);
  }
  read_prompts(open);
  std::erase_if(open,
                [](Work* work) { return Speech::of(*work).part->row < work->input.rows_before; });
  open.empty() ? device_.synchronize() : step(open);
}

// Empty if the packet has none for that row.
std::span<const Token> TokenLoop::frame_at(const Packet& packet, int row) const {
  if (packet.codes.empty() || row >= packet.rows) return {};
  return std::span(packet.codes).subspan(row * groups_, groups_);
}

void TokenLoop::read_prompts(std::span<Work* const> open) {
  std::vector<std::span<const Token>> frames;
  bool has_frames = false;
  prompts_.clear();
  for (Work* work : open) {
    const Packet& packet = work->input;
    const int first = Speech::of(*work).part->row;
    const int rows = std::min(packet.rows_before - first, prompt_rows_.rows - prompts_.rows());
    if (rows <= 0) continue;
    const std::size_t columns = prompt_rows_.columns;
    auto* to = prompt_rows_.row<float>(prompts_.rows());
    has_frames |= packet.values.empty();
    packet.values.empty()
        ? device_.fill(to, std::byte{0}, sizeof(float) * rows * columns)
        : device_.upload(to, &packet.values[first * columns], sizeof(float) * rows * columns);
    for (int row = first; row < first + rows; ++row) frames.push_back(frame_at(packet, row));
    place(prompts_, *work, rows);
  }
  if (has_frames) {
    prompt_frames_.send(frames);
    prompt_frames_.add_to(prompt_rows_.top(prompts_.rows()));
  }
  if (prompts_.rows() > 0) stack_(prompts_.send(), prompt_rows_);
}

// Adds the packet's next rows to a batch. It has axes for all its `rows_before`, or for none.
void TokenLoop::place(layers::BatchPort& port, Work& work, int rows) const {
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

void TokenLoop::step(std::span<Work* const> stepping) {
  const auto count = static_cast<int>(stepping.size());
  const int graph = graphs_.size_for(count);
  const int size = std::max(graph, count);
  const Matrix residual = step_rows_.top(size);
  std::vector<float> inputs(std::size_t{1} * size * residual.columns);
  std::vector<std::span<const Token>> frames(size);
  steps_.clear();
  for (int row = 0; row < count; ++row) {
    const Packet& packet = stepping[row]->input;
    const Part& part = *Speech::of(*stepping[row]).part;
    const std::size_t own = std::min(part.row, packet.rows - 1);
    if (!packet.values.empty()) {
      std::copy_n(&packet.values[own * residual.columns], residual.columns,
                  &inputs[row * residual.columns]);
    }
    frames[row] = frame_at(packet, part.row);
    if (frames[row].empty()) frames[row] = part.progress->input;
    place(steps_, *stepping[row], 1);
  }
  steps_.pad(size);
  const ops::Batch batch = steps_.send();
  layers::upload(device_, residual.row<float>(0), inputs);
  step_frames_.send(frames);
  prepare(stepping, size);
  const auto queue = [&] {
    step_frames_.add_to(residual);
    stack_(batch, residual);
    draw(residual);
  };
  graph > 0 ? graphs_.replay(size, 0, queue) : queue();
  take(stepping, size);
}

auto TokenLoop::progress_of(const Work& work) -> Progress& {
  return *Speech::of(work).part->progress;
}

std::uint64_t TokenLoop::noise_key_of(const Work& work, int group) {
  return ops::noise_key(ops::mix(work.conditioning->seed, work.input.number), group,
                        progress_of(work).steps);
}

std::vector<Token> TokenLoop::fetch(const Token* drawn, int count) const {
  std::vector<Token> tokens(count);
  device_.download(tokens.data(), drawn, sizeof(Token) * count);
  device_.synchronize();
  return tokens;
}

bool TokenLoop::check_drawn(Work& work, std::span<const Token> drawn) {
  if (std::ranges::count(drawn, ops::kNoToken) > 0)
    work.error = "the talker's logits are not finite";
  return work.error.empty();
}

void TokenLoop::conclude(Work& work, std::span<const Token> frame, bool stops) const {
  Speech& speech = Speech::of(work);
  Part& part = *speech.part;
  Packet& unsent = part.unsent;
  ++part.progress->steps;
  if (!frame.empty()) {
    unsent.codes.insert(unsent.codes.end(), frame.begin(), frame.end());
    ++unsent.rows;
    stops |= ++speech.frames == work.conditioning->most_frames;
    if (++part.frames == part.most_frames && !stops)
      work.error = fmt::format("the model did not stop speaking within {} frames", part.frames);
  }
  if (stops || unsent.rows >= std::clamp(part.frames - unsent.rows, 1, spec_.usual_chunk)) {
    unsent.number = work.input.number;
    unsent.is_last = stops;
    work.outputs.push_back(std::exchange(unsent, {}));
  }
  work.goes_on = !stops && (work.input.is_last || part.row < work.input.rows);
  if (!work.goes_on) part.row = 0;
  if (stops) speech.part.reset();
}

}  // namespace keel::models::speaking
