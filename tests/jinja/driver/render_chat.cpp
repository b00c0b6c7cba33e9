// Answers each line of JSON on standard input, {model, template, variables, continue}, with a line
// that holds the `text` of the chat or an `error`. Only `model` and `variables` are required.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "text/chat_template.h"

namespace keel {
namespace {

std::string render(const Json& job) {
  std::optional<std::string> source;
  if (job.contains("template")) source = job["template"].get<std::string>();
  const auto checkpoint = open_checkpoint(job.at("model").get<std::string>(), LoadFormat::dummy);
  const auto chat_template = load_chat_template(*checkpoint, source);
  require(chat_template != nullptr, "the model has no chat template");
  return chat_template->render(job.at("variables"), job.value("continue", false));
}

}  // namespace
}  // namespace keel

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    keel::Json answer;
    try {
      answer["text"] = keel::render(keel::Json::parse(line));
    } catch (const keel::Error& error) {
      answer["error"] = error.what();
    }
    std::cout << answer << '\n' << std::flush;
  }
}
