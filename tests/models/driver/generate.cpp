#include "generate.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <iterator>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "engine/engine.h"
#include "pipeline/transcription/timestamp_rule.h"

namespace keel {
namespace {

class BestChoice final : public RequestSink {
 public:
  std::future<std::vector<Token>> tokens() { return done_.get_future(); }

  void on_prompt(PromptDone) override {}
  void on_token(TokenDone event) override {
    if (event.choice != 0) return;
    tokens_.push_back(event.token);
    if (event.finish) done_.set_value(tokens_);
  }
  void on_failure(const std::string& message) override {
    done_.set_exception(std::make_exception_ptr(Error(message)));
  }

 private:
  std::vector<Token> tokens_;
  std::promise<std::vector<Token>> done_;
};

void set_part(const std::string& name, const std::vector<Token>& values, int vocabulary,
              Request& request) {
  if (name == "prompt") request.prompt = values;
  if (name == "stop") request.stop_tokens = values;
  if (name == "ban") request.banned_tokens = values;
  if (name == "ban_first") request.banned_first_tokens = values;
  if (name == "timestamps") {
    request.rule = std::make_shared<transcription::TimestampRule>(
        values.at(0), TokenRange{values.at(1), vocabulary}, values.at(2));
  }
}

Request complete(Request request, std::istream& words) {
  int beams = 0;
  words >> beams >> request.max_tokens;
  request.source = read_sources(words).at(0);
  request.choices = std::max(beams, 1);
  if (beams > 0) request.beams.emplace();
  // Only this way is a search with one beam bound to end where greedy decoding does.
  if (beams == 1) request.beams->early_stopping = BeamParams::EarlyStopping::when_enough;
  return request;
}

}  // namespace

std::vector<Source> read_sources(std::istream& words) {
  std::vector<Source> sources;
  std::string path;
  for (int positions = 0; words >> positions >> path;) {
    const std::string text = read_file(path);
    const auto bytes = std::as_bytes(std::span(text));
    sources.push_back(
        {positions, std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end())});
  }
  return sources;
}

void generate(const Decoder& model, ops::Plan& plan) {
  Engine engine(model, plan, {.cache_bytes = kGiB});
  Request request{.sampling = {.temperature = 0}};
  std::vector<std::future<std::vector<Token>>> answers;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    if (command != "generate") {
      set_part(command, {std::istream_iterator<Token>(words), {}}, engine.vocabulary(), request);
      continue;
    }
    const auto sink = std::make_shared<BestChoice>();
    answers.push_back(sink->tokens());
    engine.submit(complete(request, words), sink);
  }
  for (auto& answer : answers) fmt::print("{}\n", fmt::join(answer.get(), " "));
}

}  // namespace keel
