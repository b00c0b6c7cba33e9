#include "models/moss/delay_talker.h"

#include "base/units.h"

namespace keel::models::moss {
namespace {

class DelayTalker final : public Talker {
 public:
  explicit DelayTalker(const Parts& parts)
      : Talker(parts),
        norm_(shape().blocks.norm(parts.load, shape().root + "norm")),
        ending_head_(parts.load, head_of({{"lm_heads.0",
                                           shape().blocks.tokens,
                                           false,
                                           {{shape().speech_slot, 1}, {shape().lag_slot, 1}}}})),
        code_heads_(parts.load, head_of(code_parts())),
        endings_(speaking::rows_for(parts.load, "talker endings", parts.streams, 2)),
        logits_(
            speaking::rows_for(parts.load, "talker logits", parts.streams, code_heads_.outputs())) {
    reserve_cache(parts.load, parts.limits, 16 * kGiB);
  }

 private:
  struct Stagger final : Progress {
    std::vector<Token> codes;   // of the frames so far, of which the last are not whole
    std::optional<int> frames;  // once the last has begun
  };

  // The code for no sound is never drawn.
  std::vector<layers::Linear::Part> code_parts() const {
    std::vector<layers::Linear::Part> parts(shape().books);
    for (int book = 0; book < shape().books; ++book)
      parts[book] = {
          fmt::format("lm_heads.{}", 1 + book), shape().codes + 1, false, {{0, shape().codes}}};
    return parts;
  }

  layers::Linear::Spec head_of(std::vector<layers::Linear::Part> parts) const {
    return {.norm = norm_,
            .inputs = shape().blocks.hidden,
            .parts = std::move(parts),
            .stays_float = true,
            .float_output = true};
  }

  std::unique_ptr<Progress> begin() const override { return std::make_unique<Stagger>(); }

  void draw(Matrix states) const override {
    const Step step{{.rows = states.rows, .decode_rows = states.rows}};
    ending_head_(step, states, endings_);
    code_heads_(step, states, logits_);
    draw_ending(endings_.top(states.rows));
    draw_codes(
        {logits_.data, DType::f32, states.rows * shape().books, shape().codes, shape().codes},
        states.rows);
  }

  // The step that draws the end still begins a frame.
  void follow(Work& work, bool ends, std::span<const Token> codes) const override {
    auto& part = static_cast<Stagger&>(progress_of(work));
    const int books = shape().books;
    if (ends && !part.frames) part.frames = part.steps + 1;
    const int begun = part.frames.value_or(part.steps + 1);
    part.codes.resize(begun * books);
    part.input = {part.frames ? shape().lag_slot : shape().speech_slot};
    for (int book = 0; book < books; ++book) {
      const int frame = part.steps - book;
      const bool counts = frame >= 0 && frame < begun;
      if (counts) part.codes[frame * books + book] = codes[book];
      part.input.push_back(counts ? codes[book] : shape().no_code);
    }
    const int whole = part.steps - shape().lag();
    if (whole < 0) return conclude(work, {}, false);
    conclude(work, std::span(part.codes).subspan(whole * books, books), whole + 1 == part.frames);
  }

  layers::Norm norm_;
  layers::Linear ending_head_, code_heads_;
  Matrix endings_, logits_;
};

}  // namespace

std::unique_ptr<Stage> build_delay_talker(const Talker::Parts& parts) {
  return std::make_unique<DelayTalker>(parts);
}

}  // namespace keel::models::moss
