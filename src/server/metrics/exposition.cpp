#include "server/metrics/exposition.h"

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace keel {
namespace {

template <class Value>
struct Family {
  std::string_view name;
  Value Tally::* value;
  std::string_view help;
};

constexpr Family<long> kCounters[] = {
    {"vllm:prompt_tokens_total", &Tally::prompt_tokens, "Tokens of prompts, cached or not."},
    {"vllm:generation_tokens_total", &Tally::generated_tokens, "Tokens of answers."},
    {"vllm:prefix_cache_queries_total", &Tally::cache_queries, "Tokens looked for in the cache."},
    {"vllm:prefix_cache_hits_total", &Tally::cache_hits, "Tokens found in the cache."},
    {"vllm:num_preemptions_total", &Tally::preemptions, "Times that a sequence lost its pages."},
    {"vllm:spec_decode_num_draft_tokens_total", &Tally::drafted, "Tokens guessed."},
    {"vllm:spec_decode_num_accepted_tokens_total", &Tally::accepted, "Tokens guessed right."},
};

constexpr Family<Histogram> kHistograms[] = {
    {"vllm:e2e_request_latency_seconds", &Tally::whole_seconds, "From arrival to the last token."},
    {"vllm:request_queue_time_seconds", &Tally::queue_seconds, "From arrival to the first step."},
    {"vllm:request_prefill_time_seconds", &Tally::prefill_seconds,
     "From the first step to the first token."},
    {"vllm:request_decode_time_seconds", &Tally::decode_seconds,
     "From the first token to the last."},
    {"vllm:request_inference_time_seconds", &Tally::inference_seconds,
     "From the first step to the last token."},
    {"vllm:time_to_first_token_seconds", &Tally::first_token_seconds,
     "From arrival to the first token."},
    {"vllm:inter_token_latency_seconds", &Tally::gap_seconds, "From each token to the next."},
    {"vllm:request_time_per_output_token_seconds", &Tally::mean_gap_seconds,
     "An answer's mean gap between tokens."},
    {"vllm:request_prompt_tokens", &Tally::prompt_length, "A prompt's length."},
    {"vllm:request_generation_tokens", &Tally::answer_length, "An answer's length."},
    {"vllm:request_max_num_generation_tokens", &Tally::longest_answer,
     "The length of a call's longest choice."},
};

constexpr std::string_view kEndingNames[] = {"stop", "length", "abort", "error"};

std::string labels_of(const Reading& model) {
  std::string name;
  for (const char byte : model.name) {
    if (byte == '\\' || byte == '"' || byte == '\n') name += '\\';
    name += byte == '\n' ? 'n' : byte;
  }
  return fmt::format(R"(engine="0",model_name="{}")", name);
}

class Page {
 public:
  explicit Page(std::span<const Reading> models) : models_(models) {}

  template <class Value>
  void add_gauge(std::string_view name, Value Reading::* value, std::string_view help) {
    add_family(name, "gauge", help, [&](const Reading& model, const std::string& labels) {
      text_ += fmt::format("{}{{{}}} {}\n", name, labels, static_cast<double>(model.*value));
    });
  }

  void add_counter(const Family<long>& family) {
    add_family(
        family.name, "counter", family.help, [&](const Reading& model, const std::string& labels) {
          text_ += fmt::format("{}{{{}}} {}\n", family.name, labels, model.tally.*family.value);
        });
  }

  void add_endings(std::string_view name, std::string_view help) {
    add_family(name, "counter", help, [&](const Reading& model, const std::string& labels) {
      for (std::size_t i = 0; i < std::size(kEndingNames); ++i) {
        text_ += fmt::format("{}{{{},finished_reason=\"{}\"}} {}\n", name, labels, kEndingNames[i],
                             model.tally.endings[i]);
      }
    });
  }

  void add_histogram(const Family<Histogram>& family) {
    add_family(family.name, "histogram", family.help,
               [&](const Reading& model, const std::string& labels) {
                 add_buckets(family.name, labels, model.tally.*family.value);
               });
  }

  std::string take() { return std::move(text_); }

 private:
  void add_family(std::string_view name, std::string_view type, std::string_view help,
                  FunctionRef<void(const Reading&, const std::string& labels)> add_samples) {
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    for (const Reading& model : models_) add_samples(model, labels_of(model));
  }

  void add_buckets(std::string_view name, const std::string& labels, const Histogram& histogram) {
    long count = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      count += histogram.counts[i];
      const std::string bound =
          i < histogram.bounds.size() ? fmt::format("{}", histogram.bounds[i]) : "+Inf";
      text_ += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels, bound, count);
    }
    text_ += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels, histogram.sum,
                         count);
  }

  std::span<const Reading> models_;
  std::string text_;
};

}  // namespace

std::string expose(std::span<const Reading> models) {
  Page page(models);
  page.add_gauge("keel:model_loaded", &Reading::loaded, "1 while the model is in memory.");
  page.add_gauge("vllm:num_requests_running", &Reading::running, "Sequences that take steps.");
  page.add_gauge("vllm:num_requests_waiting", &Reading::waiting, "Sequences that wait their turn.");
  page.add_gauge("vllm:kv_cache_usage_perc", &Reading::cache_share,
                 "The share of the cache's pages that requests hold, from 0 to 1.");
  page.add_endings("vllm:request_success_total", "Choices that have ended, by the reason.");
  for (const auto& family : kCounters) page.add_counter(family);
  for (const auto& family : kHistograms) page.add_histogram(family);
  return page.take();
}

}  // namespace keel
