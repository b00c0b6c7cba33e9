#include "server/metrics/generation_meter.h"

#include <algorithm>

namespace keel {

GenerationMeter::GenerationMeter(Metrics& metrics, const TextRequest& request,
                                 Clock::time_point arrived)
    : metrics_(metrics),
      request_(request),
      arrived_(arrived),
      choices_(request.prompts.size() * request.each.choices),
      open_(choices_.size()) {}

double GenerationMeter::now() const {
  return std::chrono::duration<double>(Clock::now() - arrived_).count();
}

void GenerationMeter::on_submit() { submitted_ = now(); }

void GenerationMeter::on_prompt(int prompt, const PromptDone& event) {
  const double time = now();
  const double scheduled = std::min(time, submitted_ + event.queued_seconds);
  const int choices = request_.each.choices;
  std::fill_n(choices_.begin() + prompt * choices, choices, Progress{scheduled, time, time});
  const long tokens = std::ssize(request_.prompts[prompt].tokens);
  metrics_.update([&](Tally& tally) {
    tally.prompt_tokens += tokens;
    tally.cache_queries += tokens;
    tally.cache_hits += event.cached_tokens;
  });
}

void GenerationMeter::on_token(int choice) {
  Progress& progress = choices_[choice];
  const double time = now();
  // A search's tokens all come when it has ended, so their times say nothing.
  const bool timed = !request_.each.beams;
  const bool first = progress.tokens++ == 0;
  metrics_.update([&](Tally& tally) {
    ++tally.generated_tokens;
    if (!timed) return;
    first ? tally.first_token_seconds.add(time) : tally.gap_seconds.add(time - progress.last_token);
  });
  if (first && timed) progress.first_token = time;
  progress.last_token = time;
}

void GenerationMeter::on_finish(int choice, FinishReason reason) {
  const Progress& progress = choices_[choice];
  const Prompt& prompt = request_.prompts[choice / request_.each.choices];
  const double decoding = progress.last_token - progress.first_token;
  --open_;
  metrics_.update([&](Tally& tally) {
    tally.count(reason == FinishReason::stop ? Ending::stop : Ending::length);
    tally.whole_seconds.add(progress.last_token);
    tally.queue_seconds.add(progress.scheduled);
    tally.prefill_seconds.add(progress.first_token - progress.scheduled);
    tally.decode_seconds.add(decoding);
    tally.inference_seconds.add(progress.last_token - progress.scheduled);
    if (progress.tokens > 1) tally.mean_gap_seconds.add(decoding / (progress.tokens - 1));
    tally.prompt_length.add(static_cast<double>(prompt.tokens.size()));
    tally.answer_length.add(progress.tokens);
    if (open_ > 0) return;
    tally.longest_answer.add(std::ranges::max(choices_, {}, &Progress::tokens).tokens);
  });
}

void GenerationMeter::on_cut(Ending ending) {
  metrics_.update([&](Tally& tally) {
    for (; open_ > 0; --open_) tally.count(ending);
  });
}

}  // namespace keel
