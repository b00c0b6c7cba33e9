#include "verify/stall.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "bench/prompts.h"
#include "verify/probes.h"

namespace keel::verify {
namespace {

using bench::Recording;
using bench::Timeline;

constexpr int kStreams = 6;
constexpr int kStreamPrompt = 16;
// Events that each stream gets before the long prompt is sent.
constexpr int kRunUp = 8;

// A keep-alive is no event.
bool is_steady(const Recording* stream) {
  std::size_t at = 0;
  for (int events = 0; events < kRunUp; ++events, ++at) {
    at = stream->body.find("data:", at);
    if (at == std::string::npos) return false;
  }
  return true;
}

struct Gaps {
  double longest = 0;   // of those that overlap the prompt's wait for its first token
  double usual = 0;     // the median of those before it
  bool covered = true;  // every stream ran from the start of that wait to its end
};

Gaps gaps_around(std::span<const Timeline> streams, double from, double to) {
  Gaps gaps;
  std::vector<double> before;
  for (const Timeline& stream : streams) {
    const std::vector<bench::Arrival>& arrivals = stream.arrivals;
    gaps.covered &= arrivals.front().time <= from && arrivals.back().time >= to;
    for (std::size_t i = 1; i < arrivals.size() && arrivals[i - 1].time < to; ++i) {
      const double gap = arrivals[i].time - arrivals[i - 1].time;
      if (arrivals[i].time <= from) {
        before.push_back(gap);
      } else {
        gaps.longest = std::max(gaps.longest, gap);
      }
    }
  }
  std::ranges::sort(before);
  if (!before.empty()) gaps.usual = before[before.size() / 2];
  return gaps;
}

// Prompts are token ids, so that their lengths are exact.
class Workload {
 public:
  Workload(const Client& client, int length)
      : client_(client),
        length_(length),
        // Enough to outlast the prompt, unless a step takes only a few of its tokens.
        stream_tokens_(std::min(std::max(128, length / 32), client.context() - 2 * kStreamPrompt)),
        prompts_(std::random_device()(), token_range()) {}

  double time_alone() {
    bench::Traffic traffic = client_.traffic();
    const Recording& reply = traffic.send(request(prompts_.next(length_), 1));
    traffic.wait();
    return bench::read_completion(reply, length_, 1).arrivals.front().time;
  }

  // The streams, and then the prompt.
  std::vector<Timeline> run_together() {
    bench::Traffic traffic = client_.traffic();
    std::vector<const Recording*> streams(kStreams);
    for (const Recording*& stream : streams) {
      stream = &traffic.send(request(prompts_.next(kStreamPrompt), stream_tokens_));
    }
    const std::string long_request = request(prompts_.next(length_), 1);
    traffic.wait_until([&] { return std::ranges::all_of(streams, is_steady); });
    const Recording& prompt = traffic.send(long_request);
    traffic.wait();
    if (const Recording* refusal = traffic.refusal()) bench::require_ok(*refusal);

    std::vector<Timeline> timelines;
    timelines.reserve(kStreams + 1);
    for (const Recording* stream : streams) {
      timelines.push_back(bench::read_completion(*stream, kStreamPrompt, stream_tokens_));
    }
    timelines.push_back(bench::read_completion(prompt, length_, 1));
    return timelines;
  }

 private:
  std::string request(const std::vector<Token>& prompt, int tokens) const {
    return bench::completion_request(client_.model().name, prompt, tokens, nonce());
  }

  bench::TokenRange token_range() const {
    const bool refused = client_.objection_to(request({bench::kUsualTokens.last}, 1)).has_value();
    return refused ? bench::kFewTokens : bench::kUsualTokens;
  }

  const Client& client_;
  int length_;
  int stream_tokens_;
  bench::Prompts prompts_;
};

}  // namespace

Finding judge_stall(std::span<const Timeline> streams, const Timeline& prompt, double solo_seconds,
                    double gap_limit) {
  const double answered = prompt.arrivals.front().time;
  const Gaps gaps = gaps_around(streams, prompt.sent, answered);
  const double slowdown = (answered - prompt.sent) / solo_seconds;
  double tokens = prompt.prompt_tokens + prompt.arrivals.back().tokens;
  double start = prompt.sent;
  double end = answered;
  for (const Timeline& stream : streams) {
    tokens += stream.prompt_tokens + stream.arrivals.back().tokens;
    start = std::min(start, stream.sent);
    end = std::max(end, stream.arrivals.back().time);
  }

  Finding finding{Verdict::skipped};
  if (gap_limit == 0) {
    finding.detail = "there is no limit";
  } else if (gaps.usual > gap_limit) {
    finding.detail =
        fmt::format("tokens are {:.0f} ms apart even with no prompt", 1000 * gaps.usual);
  } else if (gaps.longest <= gap_limit && !gaps.covered) {
    finding.detail = "not all streams ran throughout the prompt";
  } else {
    finding.verdict = passed_if(gaps.longest <= gap_limit);
    finding.detail = fmt::format("the limit is {:.0f} ms", 1000 * gap_limit);
  }
  finding.detail = fmt::format(
      "the longest gap is {:.0f} ms, and {}; {} prompt tokens took {:.2f} times their solo time; "
      "{:.0f} tok/s in all",
      1000 * gaps.longest, finding.detail, prompt.prompt_tokens, slowdown, tokens / (end - start));
  finding.figures = {
      {"longest_gap_ms", 1000 * gaps.longest}, {"usual_gap_ms", 1000 * gaps.usual},
      {"gap_limit_ms", 1000 * gap_limit},      {"prompt_tokens", prompt.prompt_tokens},
      {"solo_ms", 1000 * solo_seconds},        {"slowdown", slowdown},
      {"total_tok_s", tokens / (end - start)}};
  return finding;
}

Finding probe_stall(const Client& client, const Options& options) {
  if (client.is_encoder_decoder()) {
    return {Verdict::skipped, "an encoder reads each prompt whole"};
  }
  // A server may add tokens of its own.
  Workload workload(client, std::min(options.long_prompt, client.context() - kStreamPrompt));
  const double solo_seconds = workload.time_alone();
  const std::vector<Timeline> timelines = workload.run_together();
  return judge_stall(std::span(timelines).first(kStreams), timelines.back(), solo_seconds,
                     options.gap_limit);
}

}  // namespace keel::verify
