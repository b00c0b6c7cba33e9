#include "verify/verify.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "verify/probes.h"

namespace keel::verify {
namespace {

// The contexts that probes need, in tokens. A hybrid model reuses only multiples of 64.
constexpr int kForShortPrompts = 96;
constexpr int kForLongPrompts = 256;
constexpr int kForReuse = 320;

class Session {
 public:
  explicit Session(const Options& options)
      : options_(options),
        client_(options.endpoint),
        report_{options.endpoint.url, client_.model().name, client_.standard()} {
    if (options.baseline) bench::expect_model(options.baseline->file, report_.model);
  }

  Report run() && {
    ask_first();
    probe("greedy", kForShortPrompts, [&] { return probe_greedy(client_, options_, first()); });
    probe("perplexity", kForLongPrompts, [&] {
      Finding finding = probe_perplexity(client_, options_);
      if (!finding.figures.empty()) report_.record.perplexity = finding.figures.at("perplexity");
      return finding;
    });
    probe("prefix", kForReuse, [&] { return probe_prefix(client_, options_); });
    probe("concurrency", kForLongPrompts, [&] { return probe_concurrency(client_, options_); });
    probe("stall", kForLongPrompts, [&] { return probe_stall(client_, options_); });
    probe("greedy-again", kForShortPrompts, [&] { return probe_greedy_again(client_, first()); });
    if (options_.baseline) {
      add("baseline", kForShortPrompts,
          [&] { return compare(options_.baseline->record, {first(), report_.record.perplexity}); });
    }
    return std::move(report_);
  }

 private:
  // Before any load, whichever probes were chosen. It also warms the server up.
  void ask_first() {
    try {
      if (client_.context() >= kForShortPrompts) report_.record.greedy = ask_greedily(client_);
    } catch (const Error& error) {
      first_error_ = error.what();
    }
  }

  const std::vector<Exchange>& first() const {
    require(first_error_.empty(), "{}", first_error_);
    return report_.record.greedy;
  }

  void probe(const char* name, int context, FunctionRef<Finding()> work) {
    if (options_.probes.empty() || options_.probes.contains(name)) add(name, context, work);
  }

  void add(const char* name, int context, FunctionRef<Finding()> work) {
    log::info("probing: {}", name);
    report_.rows.push_back({name, attempt(context, work)});
  }

  Finding attempt(int context, FunctionRef<Finding()> work) const {
    if (client_.context() < context) {
      return {Verdict::skipped, fmt::format("it needs a context of {} tokens, and the model has {}",
                                            context, client_.context())};
    }
    try {
      return work();
    } catch (const Error& error) {
      return {Verdict::failed, error.what()};
    }
  }

  const Options& options_;
  Client client_;
  Report report_;
  std::string first_error_;
};

}  // namespace

int Report::count(Verdict verdict) const {
  return static_cast<int>(
      std::ranges::count_if(rows, [&](const Row& row) { return row.finding.verdict == verdict; }));
}

Report run(const Options& options) { return Session(options).run(); }

}  // namespace keel::verify
