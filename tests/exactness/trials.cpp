#include "exactness/trials.h"

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "exactness/samples.h"
#include "exactness/setup.h"

namespace keel::test {
namespace {

using ops::kPageTokens;

struct Arrival {
  RequestId id;
  const Transcript* alone;
};
using Arrivals = std::vector<Arrival>;

void arrive(Driver& driver, const Sample& sample, int priority, Arrivals& arrivals) {
  Request request = sample.request;
  request.priority = priority;
  arrivals.push_back({driver.add(request), &sample.alone});
}

class Trials {
 public:
  Trials(const Subject& subject, const Workload& workload)
      : subject_(subject), workload_(workload) {}

  std::map<std::string, std::string> run() {
    serve(subject_, workload_, {.graphs = false}, [&](const LoadedSubject& loaded, Driver& driver) {
      has_graphs_ = loaded.backend->device().has_graphs();
      has_slots_ = engine::StateLayout(loaded.decoder->info().states).slot_bytes > 0;
      source_positions_ = loaded.decoder->info().encoder_context;
      samples_ = run_alone(subject_, workload_, loaded.decoder->info(), driver);
      if (workload_.beams > 0) search_ = search_alone(samples_, workload_.beams, driver);
    });
    with_engine({}, [&](Driver& driver) {
      if (has_graphs_) one_by_one("graphs", driver);
      in_a_crowd("crowd", driver);
      forked(driver);
      if (subject_.target != Target::cpu) overlapped(driver);
      searched("beams", driver);
      if (has_slots_) in_a_crowd("shuffled", driver, /*shuffled=*/true);
      require(has_graphs_ == (driver.core.graph_steps() > 0), "no step was replayed as a graph");
    });
    for (const int rows : workload_.chunk_rows) {
      with_engine({.max_rows = rows}, [&](Driver& driver) { in_a_crowd("chunks", driver); });
    }
    with_engine({.prefix_caching = true}, [&](Driver& driver) {
      cached("cached", driver);
      searched("beams cached", driver);
    });
    with_engine({.cramped = true}, [&](Driver& driver) {
      preempted("preempted", driver, 0);
      searched_cramped(driver);
    });
    if (source_positions_ > 0) {
      const int rows = static_cast<int>(samples_.size()) * source_positions_;
      with_engine({.max_rows = rows}, [&](Driver& driver) { all_at_once(driver); });
    }
    if (subject_.drafts > 0) speculate();
    if (subject_.target != Target::cpu) return differences_;
    for (const int threads : {1, 3}) {
      with_engine({.threads = threads}, [&](Driver& driver) { one_by_one("threads", driver); });
    }
    return differences_;
  }

 private:
  void speculate() {
    const std::map<int, Token> guesses = mixed_drafts(samples_);
    with_engine(
        {.prefix_caching = true, .drafts = Drafts::oracle, .oracle = guesses}, [&](Driver& driver) {
          cached("drafts cached", driver);
          with_every_acceptance(driver);
          in_a_crowd("drafts crowd", driver, /*shuffled=*/true);
          compare("drafts forks", driver.run(few_forks_.request).transcript, few_forks_.alone);
          searched("drafts beams", driver);
        });
    with_engine({.cramped = true, .drafts = Drafts::oracle, .oracle = guesses},
                [&](Driver& driver) { preempted("drafts preempted", driver, subject_.drafts); });
    for (const Drafts drafts : {Drafts::ngram, Drafts::mtp}) {
      if (drafts == Drafts::mtp && !subject_.has_draft_head) continue;
      with_engine({.drafts = drafts}, [&](Driver& driver) {
        in_a_crowd(drafts == Drafts::mtp ? "drafts mtp" : "drafts ngram", driver);
        require(driver.core.counters().accepted > 0, "no draft was accepted");
      });
    }
  }

  void with_engine(const Setup& setup, FunctionRef<void(Driver&)> trial) {
    serve(subject_, workload_, setup, [&](const LoadedSubject&, Driver& driver) { trial(driver); });
  }

  void one_by_one(const char* trial, Driver& driver) {
    for (const auto& [request, alone] : samples_) {
      compare(trial, driver.run(request).transcript, alone);
    }
  }

  // Requests join a step apart, so that their prompts meet the others' generated rows. Priorities
  // shuffle the rows against the slots, which go by arrival.
  void in_a_crowd(const char* trial, Driver& driver, bool shuffled = false) {
    Arrivals arrivals;
    for (const Sample& sample : samples_) {
      const int index = static_cast<int>(arrivals.size());
      arrive(driver, sample, shuffled ? (index % 3 == 2 ? index : -index) : 0, arrivals);
      driver.step();
    }
    finish_and_compare(trial, driver, arrivals);
  }

  // The encoder takes several sources in one pass. A step aligns one request only.
  void all_at_once(Driver& driver) {
    Arrivals arrivals;
    std::vector<Sample> unaligned = samples_;
    for (Sample& sample : unaligned) {
      sample.request.align = false;
      sample.alone.alignment.clear();
      arrive(driver, sample, 0, arrivals);
    }
    driver.step();
    require(driver[arrivals[1].id].cached_tokens.has_value(), "sources were encoded one by one");
    finish_and_compare("batched sources", driver, arrivals);
  }

  // A choice must not depend on how many others there are.
  void forked(Driver& driver) {
    auto [request, known] = samples_.back();
    for (const int width : workload_.fork_widths) {
      request.choices = width;
      driver.steps = 0;
      const Transcript& all = driver.run(request).transcript;
      require(driver.steps == request.max_tokens, "the choices did not run side by side");
      require(all.choices.at(0) != all.choices.at(width - 1), "the choices are all alike");
      if (width == workload_.fork_widths.front()) few_forks_ = {request, all};
      Transcript first = all;
      first.choices.erase(first.choices.find(static_cast<int>(known.choices.size())),
                          first.choices.end());
      compare("forks", first, std::exchange(known, all));
    }
  }

  // Penalties make each step wait for the one before. So does a ban on n-grams, which changes
  // nothing if they are longer than the request.
  void overlapped(Driver& driver) {
    Request request = samples_.front().request;
    request.sampling = {.temperature = 1.5F};
    request.choices = 2;
    request.no_repeat_ngram = static_cast<int>(request.prompt.size()) + request.max_tokens + 1;
    driver.steps = 0;
    const Transcript& waiting = driver.run(request).transcript;
    const int steps = std::exchange(driver.steps, 0);
    request.no_repeat_ngram = 0;
    compare("overlapped", driver.run(request).transcript, waiting);
    require(driver.steps == steps + 1, "no step was left running");
  }

  // The search starts beside a request that is already decoding.
  void searched(const char* trial, Driver& driver) {
    if (!search_) return;
    Arrivals arrivals;
    arrive(driver, samples_.front(), 0, arrivals);
    driver.step();
    arrive(driver, *search_, 0, arrivals);
    finish_and_compare(trial, driver, arrivals);
  }

  // The longest request takes the whole cache from a search that is under way.
  void searched_cramped(Driver& driver) {
    if (!search_) return;
    const long before = driver.core.preemptions();
    Arrivals arrivals;
    arrive(driver, *search_, 0, arrivals);
    for (int step = 0; step < workload_.max_tokens - 2; ++step) driver.step();
    arrive(driver, samples_.back(), -1, arrivals);
    finish_and_compare("beams preempted", driver, arrivals);
    require(driver.core.preemptions() > before, "no beam was preempted");
  }

  // Prompt logprobs and alignment would bypass the cache. The first pass hits only where prompts
  // share a start.
  void cached(const char* trial, Driver& driver) {
    int reusable = 0;
    for (const bool warm : {false, true}) {
      for (Sample sample : samples_) {
        sample.request.prompt_logprobs.reset();
        sample.alone.prompt_logprobs.clear();
        sample.request.align = false;
        sample.alone.alignment.clear();
        const Recorder& recorder = driver.run(sample.request);
        compare(trial, recorder.transcript, sample.alone);
        const int size = static_cast<int>(sample.request.prompt.size());
        reusable =
            has_slots_ ? engine::last_snapshot(size) : (size - 1) / kPageTokens * kPageTokens;
        require(!warm || recorder.cached_tokens == reusable, "a repeated prompt missed the cache");
      }
    }
    require(reusable > 0, "no prompt is long enough to be cached");
  }

  // Each request outranks those before it, and the last needs the whole cache. The others are then
  // a few tokens into their answers, which they replay as one segment. Two slots seat only one of
  // them at a time.
  void preempted(const char* trial, Driver& driver, int drafts) {
    const std::span<const Sample> others(samples_.begin(), samples_.end() - 1);
    const std::size_t at_once = has_slots_ ? 1 : others.size();
    for (std::size_t first = 0; first < others.size(); first += at_once) {
      Arrivals arrivals;
      const auto outrank = [&](const Sample& sample) {
        arrive(driver, sample, -static_cast<int>(arrivals.size()), arrivals);
      };
      std::ranges::for_each(others.subspan(first, at_once), outrank);
      const auto is_near_its_end = [&](const Arrival& arrival) {
        const auto& choices = driver[arrival.id].transcript.choices;
        return !choices.empty() &&
               std::ssize(choices.at(0).tokens) >= workload_.max_tokens - 2 - drafts;
      };
      while (std::ranges::none_of(arrivals, is_near_its_end)) driver.step();
      outrank(samples_.back());
      finish_and_compare(trial, driver, arrivals);
    }
    require(driver.core.preemptions() > 0, "nothing was preempted");
  }

  // A run that has gone wrong need not follow the oracle.
  void with_every_acceptance(Driver& driver) {
    enum Acceptance { zero, partial, full };
    std::set<Acceptance> seen;
    for (const Sample& sample : samples_) {
      Arrivals arrivals;
      arrive(driver, sample, 0, arrivals);
      while (!driver.core.idle()) {
        const Counters before = driver.core.counters();
        driver.step();
        const Counters step = driver.core.counters() - before;
        if (step.accepted == subject_.drafts) seen.insert(full);
        if (step.accepted < step.drafted) seen.insert(step.accepted > 0 ? partial : zero);
      }
      finish_and_compare("drafts alone", driver, arrivals);
    }
    require(seen.size() == 3 || !differences_.empty(), "some kind of acceptance never happened");
  }

  void finish_and_compare(const char* trial, Driver& driver, const Arrivals& arrivals) {
    driver.finish();
    for (const auto [id, alone] : arrivals) compare(trial, driver[id].transcript, *alone);
  }

  void compare(const char* trial, const Transcript& got, const Transcript& expected) {
    if (got == expected) return;
    std::ostringstream example;
    example << got << " instead of " << expected;
    differences_.try_emplace(trial, example.str());
  }

  const Subject& subject_;
  const Workload& workload_;
  bool has_graphs_ = false;
  bool has_slots_ = false;
  int source_positions_ = 0;
  std::vector<Sample> samples_;
  Sample few_forks_;
  std::optional<Sample> search_;
  std::map<std::string, std::string> differences_;
};

}  // namespace

std::map<std::string, std::string> find_differences(const Subject& subject,
                                                    const Workload& workload) {
  return Trials(subject, workload).run();
}

}  // namespace keel::test
