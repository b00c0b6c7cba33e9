#include "bench/protocol.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace keel::bench {
namespace {

// A server that caches single tokens may find its own BOS, and one more by chance.
constexpr int kHarmlessCachedTokens = 2;

// Gathers what the events of one stream say.
class Stream {
 public:
  void add(std::string_view data, double time) {
    const Json event = Json::parse(data, nullptr, false);
    if (!event.is_object() || !member(event, "error").is_null()) {
      fail("the stream broke off: {}", complaint(data));
    }
    const Json& usage = member(event, "usage");
    if (!usage.is_null()) usage_ = usage;
    const Json& choices = member(event, "choices");
    if (!choices.is_array() || choices.empty()) return;

    const std::optional<int> count = count_in(usage, "completion_tokens");
    if (count) counted_.push_back({time, static_cast<double>(*count)});
    ++chunks_;
    const auto* text = member(choices[0], "text").get_ptr<const std::string*>();
    if (text && text->empty() && !member(choices[0], "finish_reason").is_null()) {
      closed_ = time;
    } else {
      times_.push_back(time);
    }
  }

  Timeline timeline(int input, int output) const {
    Timeline result{.prompt_tokens = check_usage(input, output)};
    std::vector<Arrival> arrivals = counted_;
    if (counted_.size() != chunks_ || counted_.empty() || counted_.back().tokens != output) {
      std::vector<double> times = times_;
      if (closed_ && std::ssize(times) < output) times.push_back(*closed_);
      result.estimated = std::ssize(times) != output;
      arrivals = share_evenly(times, output);
    }
    for (const Arrival& arrival : arrivals) extend(result.arrivals, arrival);
    require(!result.arrivals.empty(), "the stream has no tokens");
    return result;
  }

 private:
  int check_usage(int input, int output) const {
    const std::optional<int> prompt = count_in(usage_, "prompt_tokens");
    const std::optional<int> completion = count_in(usage_, "completion_tokens");
    require(prompt && completion, "the reply is not a stream that reports its usage");
    require(*prompt >= input, "the server read {} of a prompt's {} tokens", *prompt, input);
    require(*completion == output, "the server gave {} tokens where {} were asked for", *completion,
            output);
    const int cached =
        count_in(member(usage_, "prompt_tokens_details"), "cached_tokens").value_or(0);
    require(cached <= kHarmlessCachedTokens,
            "the server had {} of a prompt's tokens in its cache: use another seed", cached);
    return *prompt;
  }

  static std::vector<Arrival> share_evenly(const std::vector<double>& times, double tokens) {
    std::vector<Arrival> arrivals;
    arrivals.reserve(times.size());
    for (const double time : times) {
      arrivals.push_back({time, tokens * (std::ssize(arrivals) + 1) / std::ssize(times)});
    }
    return arrivals;
  }

  static void extend(std::vector<Arrival>& arrivals, const Arrival& arrival) {
    if (arrival.tokens <= (arrivals.empty() ? 0 : arrivals.back().tokens)) return;
    if (!arrivals.empty() && arrivals.back().time == arrival.time) arrivals.pop_back();
    arrivals.push_back(arrival);
  }

  Json usage_;
  std::size_t chunks_ = 0;
  std::vector<Arrival> counted_;  // from the chunks that carry usage
  std::vector<double> times_;
  std::optional<double> closed_;  // a last chunk without text, which may or may not be a token
};

}  // namespace

std::string api_root(std::string_view url) {
  require(url.starts_with("http://") || url.starts_with("https://"),
          "the URL '{}' must start with http:// or https://", url);
  for (const std::string_view tail : {"/", "/completions", "/v1"}) {
    if (url.ends_with(tail)) url.remove_suffix(tail.size());
  }
  return std::string(url) + "/v1";
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::optional<int> count_in(const Json& object, const char* key) {
  const Json& count = member(object, key);
  return count.is_number_unsigned() ? std::optional(count.get<int>()) : std::nullopt;
}

std::string complaint(std::string_view body) {
  const Json json = Json::parse(body, nullptr, false);
  const Json& message = member(member(json, "error"), "message");
  std::string text = message.is_string() ? message.get<std::string>() : std::string(body);
  std::replace_if(text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text.substr(0, 300);
}

void require_ok(const Recording& reply) {
  if (!reply.ok()) fail("the server answered {}: {}", reply.status, complaint(reply.body));
}

ServedModel read_model(const Recording& reply, const std::string& wanted) {
  require_ok(reply);
  const Json list = Json::parse(reply.body, nullptr, false);
  for (const Json& model : member(list, "data")) {
    const Json& name = member(model, "id");
    if (name.is_string() && (wanted.empty() || name == wanted)) {
      return {name.get<std::string>(), count_in(model, "max_model_len"),
              member(model, "owned_by") == "keel"};
    }
  }
  require(wanted.empty(), "the server does not list the model '{}'", wanted);
  fail("the server lists no model: {}", complaint(reply.body));
}

std::string completion_request(const std::string& model, std::span<const Token> prompt, int output,
                               const std::string& cache_salt) {
  return Json{{"model", model},
              {"prompt", std::vector(prompt.begin(), prompt.end())},
              {"max_tokens", output},
              {"temperature", 0},
              {"ignore_eos", true},
              {"cache_salt", cache_salt},
              {"stream", true},
              {"stream_options", {{"include_usage", true}, {"continuous_usage_stats", true}}}}
      .dump();
}

Timeline read_completion(const Recording& reply, int input, int output) {
  require_ok(reply);
  Stream stream;
  const std::string_view body = reply.body;
  std::size_t start = 0;
  for (const Recording::Piece& piece : reply.pieces) {
    for (std::size_t end = 0; (end = body.find('\n', start)) < piece.end; start = end + 1) {
      const std::string_view line = body.substr(start, end - start);
      if (!line.starts_with("data:")) continue;
      if (line.substr(0, 12).find("[DONE]") != std::string_view::npos) break;
      stream.add(line.substr(5), piece.time);
    }
  }
  Timeline timeline = stream.timeline(input, output);
  timeline.sent = reply.sent;
  return timeline;
}

}  // namespace keel::bench
