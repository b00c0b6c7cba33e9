#include "exactness/trials.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/rounding.h"
#include "engine/transcript.h"
#include "ops/noise.h"

namespace keel::test {
namespace {

using ops::kPageTokens;

struct Setup {
  int threads = 2;
  int max_rows = 0;  // 0 takes any prompt whole
  int pages = 0;     // 0 is ample
  bool prefix_caching = false;
  bool graphs = true;
};

// A request, and what it gave alone.
struct Sample {
  Request request;
  Transcript alone;
};

class Trials {
 public:
  Trials(const Subject& subject, const Workload& workload)
      : subject_(subject),
        workload_(workload),
        longest_(workload.prompt_lengths.back() + 2 * workload.max_tokens) {}

  std::map<std::string, std::string> run() {
    with_engine({.graphs = false}, [&](Driver& driver) { run_alone(driver); });
    with_engine({}, [&](Driver& driver) {
      if (has_graphs_) one_by_one("graphs", driver);
      in_a_crowd("crowd", driver);
      forked(driver);
      require(has_graphs_ == (driver.core.graph_steps() > 0), "no step was replayed as a graph");
    });
    for (const int rows : workload_.chunk_rows) {
      with_engine({.max_rows = rows}, [&](Driver& driver) { in_a_crowd("chunks", driver); });
    }
    with_engine({.prefix_caching = true}, [&](Driver& driver) { cached(driver); });
    with_engine({.pages = ceil_div(longest_, kPageTokens)},
                [&](Driver& driver) { preempted(driver); });
    if (subject_.target != Target::cpu) return differences_;
    for (const int threads : {1, 3}) {
      with_engine({.threads = threads}, [&](Driver& driver) { one_by_one("threads", driver); });
    }
    return differences_;
  }

 private:
  void with_engine(const Setup& setup, FunctionRef<void(Driver&)> trial) {
    const int seats = static_cast<int>(workload_.prompt_lengths.size()) + 1;
    const int widest = std::max(workload_.fork_widths.back(), seats);
    LoadedSubject loaded(subject_, setup.threads,
                         setup.max_rows > 0 ? setup.max_rows : std::max(longest_, widest));
    const DecoderInfo& model = loaded.decoder->info();
    vocabulary_ = model.vocabulary;
    has_graphs_ = loaded.backend->device().has_graphs();

    const int ample = seats * ceil_div(longest_, kPageTokens) + 3 * widest;
    const std::size_t page_bytes = engine::StateLayout(model.states).page_bytes;
    Driver driver(*loaded.decoder, loaded.plan,
                  {.max_model_len = longest_,
                   .max_sequences = widest,
                   .cache_bytes = page_bytes * (setup.pages > 0 ? setup.pages : ample),
                   .prefix_caching = setup.prefix_caching,
                   .graphs = setup.graphs});
    trial(driver);
  }

  // Greedy and seeded by turns, ending with seeded.
  Request make_request(std::size_t index) const {
    Request request{.max_tokens = workload_.max_tokens, .logprobs = 3, .prompt_logprobs = 2};
    for (int i = 0; i < workload_.prompt_lengths[index]; ++i) {
      request.prompt.push_back(static_cast<Token>(ops::mix(index, i) % vocabulary_));
    }
    const bool seeded = (workload_.prompt_lengths.size() - index) % 2 == 1;
    request.sampling = {.temperature = seeded ? 1.5F : 0,
                        .top_p = index % 3 == 0 ? 1 : 0.95F,
                        .top_k = index % 3 == 1 ? 50 : 0,
                        .frequency_penalty = 1,
                        .repetition_penalty = 1.2F,
                        .seed = index};
    return request;
  }

  // Where an answer completes a page, the chat's next turn follows, with that answer in its prompt.
  void run_alone(Driver& driver) {
    const auto add = [&](const Request& request) {
      const Transcript& alone = driver.run(request).transcript;
      require(alone.failure.empty(), "a request failed: {}", alone.failure);
      samples_.push_back({request, alone});
      return alone.choices.at(0).tokens;
    };
    for (std::size_t index = 0; index < workload_.prompt_lengths.size(); ++index) {
      Request request = make_request(index);
      const std::vector<Token> answer = add(request);
      if (request.prompt.size() % kPageTokens + answer.size() <= kPageTokens) continue;
      request.prompt.insert(request.prompt.end(), answer.begin(), answer.end());
      add(request);
    }
    require(samples_.size() > workload_.prompt_lengths.size(), "no answer completed a page");
  }

  void one_by_one(const char* trial, Driver& driver) {
    for (const auto& [request, alone] : samples_) {
      compare(trial, driver.run(request).transcript, alone);
    }
  }

  // Requests join a step apart, so that their prompts meet the others' generated rows.
  void in_a_crowd(const char* trial, Driver& driver) {
    std::vector<RequestId> ids;
    for (const Sample& sample : samples_) {
      ids.push_back(driver.add(sample.request));
      driver.step();
    }
    finish_and_compare(trial, driver, ids);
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
      Transcript first = all;
      first.choices.erase(first.choices.find(static_cast<int>(known.choices.size())),
                          first.choices.end());
      compare("forks", first, std::exchange(known, all));
    }
  }

  // Prompt logprobs would bypass the cache. The first pass hits only where a turn follows another.
  void cached(Driver& driver) {
    for (const bool warm : {false, true}) {
      for (Sample sample : samples_) {
        sample.request.prompt_logprobs.reset();
        sample.alone.prompt_logprobs.clear();
        const Recorder& recorder = driver.run(sample.request);
        compare("cached", recorder.transcript, sample.alone);
        const auto reusable = (std::ssize(sample.request.prompt) - 1) / kPageTokens * kPageTokens;
        require(!warm || recorder.cached_tokens == reusable, "a repeated prompt missed the cache");
      }
    }
  }

  // Each request outranks those before it, and the last needs the whole cache. The others are then
  // a few tokens into their answers, which they replay as one segment.
  void preempted(Driver& driver) {
    std::vector<RequestId> ids;
    for (Sample sample : samples_) {
      if (ids.size() + 1 == samples_.size()) {
        for (int step = 0; step < workload_.max_tokens - 2; ++step) driver.step();
      }
      sample.request.priority = -static_cast<int>(ids.size());
      ids.push_back(driver.add(sample.request));
    }
    finish_and_compare("preempted", driver, ids);
    require(driver.core.preemptions() > 0, "nothing was preempted");
  }

  void finish_and_compare(const char* trial, Driver& driver, const std::vector<RequestId>& ids) {
    driver.finish();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      compare(trial, driver[ids[i]].transcript, samples_[i].alone);
    }
  }

  void compare(const char* trial, const Transcript& got, const Transcript& expected) {
    if (got == expected) return;
    std::ostringstream example;
    example << got << " instead of " << expected;
    differences_.try_emplace(trial, example.str());
  }

  const Subject& subject_;
  const Workload& workload_;
  int longest_;  // of any request, with its answer
  int vocabulary_ = 0;
  bool has_graphs_ = false;
  std::vector<Sample> samples_;
  std::map<std::string, std::string> differences_;
};

}  // namespace

std::map<std::string, std::string> find_differences(const Subject& subject,
                                                    const Workload& workload) {
  return Trials(subject, workload).run();
}

}  // namespace keel::test
