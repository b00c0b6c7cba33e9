#include <unistd.h>

#include <future>
#include <iostream>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/local_model.h"
#include "server/json/parse.h"
#include "server/json/writer.h"
#include "server/text/generation.h"
#include "server/text/messages.h"
#include "server/text/options.h"
#include "text/tokenizer/unicode.h"

namespace keel::cli {
namespace {

struct Turn {
  std::string role;
  std::string content;
};

// Prints an answer as it grows, and hands all of it over at the end.
class Printer final : public TextSink {
 public:
  explicit Printer(bool limit_was_given) : limit_was_given_(limit_was_given) {}

  std::future<std::string> answer() { return answer_.get_future(); }

  void on_piece(Piece piece, const Usage&) override {
    std::cout << piece.text << (piece.finish ? "\n" : "") << std::flush;
    text_ += piece.text;
    if (piece.finish == FinishReason::length && !limit_was_given_) {
      log::warning("the answer was cut short by the model's length limit");
    }
  }

  void on_end(Outcome outcome, const Usage&, const std::string& error) override {
    if (outcome == Outcome::complete) return answer_.set_value(std::move(text_));
    answer_.set_exception(std::make_exception_ptr(Error(error)));
  }

 private:
  bool limit_was_given_;
  std::string text_;
  std::promise<std::string> answer_;
};

// The flags as a request's body, so that they get the same checks and defaults as the API's fields.
std::shared_ptr<const Json> body_of(const TerminalOptions& options,
                                    const std::vector<Turn>& turns) {
  JsonWriter json;
  const auto given = [&](std::string_view name, const auto& value) {
    if (value) json.field(name, *value);
  };
  json.begin_object().key("stop").list(options.stops);
  given("temperature", options.temperature);
  given("top_p", options.top_p);
  given("top_k", options.top_k);
  given("seed", options.seed);
  json.key("messages").begin_list();
  for (const Turn& turn : turns) {
    require(tokenizer::is_utf8(turn.content), "the message is not UTF-8");
    json.begin_object().field("role", turn.role).field("content", turn.content).end_object();
  }
  return parse_json(json.end_list().end_object().text());
}

std::string print_answer(ServedModel& model, TextRequest request, const TerminalOptions& options) {
  request.max_tokens = options.max_tokens;
  auto printer = std::make_unique<Printer>(options.max_tokens.has_value());
  std::future<std::string> answer = printer->answer();
  std::make_shared<Generation>(model, std::move(request))->start(std::move(printer));
  return answer.get();
}

std::string print_reply(ServedModel& model, const std::vector<Turn>& turns,
                        const TerminalOptions& options) {
  const auto body = body_of(options, turns);
  Fields fields(*body);
  TextRequest request = read_text_options(fields, model);
  request.continues_prompt = false;
  request.prompts.push_back(read_chat_prompt(fields, model));
  return print_answer(model, std::move(request), options);
}

LoadOptions without_pictures(LoadOptions load) {
  load.language_model_only = true;
  return load;
}

bool read_line(std::string& line, bool interactive) {
  if (interactive) std::cerr << "> ";
  if (!std::getline(std::cin, line)) return false;
  if (line.ends_with('\r')) line.pop_back();
  return true;
}

}  // namespace

void chat(const LoadOptions& load, const TerminalOptions& options) {
  log::set_level(log::Level::warning);
  LocalModel model(without_pictures(load));
  require(!model.served().defaults.text_to_text, "{} does not chat: use keel generate", load.model);
  require(model.served().chat_template != nullptr,
          "{} has no chat template: use keel generate, or give --chat-template", load.model);
  const bool interactive = isatty(STDIN_FILENO) != 0;
  if (interactive) std::cerr << "Type a message. /clear starts afresh, and Ctrl-D leaves.\n";

  std::vector<Turn> opening;
  if (options.system_prompt) opening.push_back({"system", *options.system_prompt});
  std::vector<Turn> turns = opening;
  for (std::string line; read_line(line, interactive);) {
    if (line == "/clear") turns = opening;
    if (line == "/clear" || line.empty()) continue;
    turns.push_back({"user", line});
    try {
      turns.push_back({"assistant", print_reply(model.served(), turns, options)});
    } catch (const Error& error) {
      if (!interactive) throw;
      log::error("{}", error.what());
      turns.pop_back();
    }
  }
}

void generate(const LoadOptions& load, const TerminalOptions& options) {
  log::set_level(log::Level::warning);
  require(options.prompt || isatty(STDIN_FILENO) == 0,
          "give a prompt after the model, or on standard input");
  LocalModel model(without_pictures(load));
  const std::string prompt =
      options.prompt ? *options.prompt : std::string(std::istreambuf_iterator(std::cin), {});
  const auto body = body_of(options, {});
  Fields fields(*body);
  TextRequest request = read_text_options(fields, model.served());
  request.prompts.push_back({model.served().tokenizer->encode(prompt, true)});
  print_answer(model.served(), std::move(request), options);
}

}  // namespace keel::cli
