// text_driver resolve MODEL [no-weights]   prints the model's local path.
// text_driver tokenizer PATH               answers one request a line; texts travel as hex.
#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <iostream>
#include <iterator>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub.h"
#include "text/tokenizer.h"

namespace keel {
namespace {

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) fmt::format_to(std::back_inserter(hex), "{:02x}", byte);
  return hex;
}

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (std::size_t i = 0; i + 1 < hex.size(); i += 2) {
    unsigned char byte = 0;
    std::from_chars(&hex[i], &hex[i] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string join(std::span<const Token> tokens) {
  std::string line;
  for (const Token token : tokens) line += std::to_string(token) + ' ';
  return line;
}

// The first number counts the tokens of context.
std::string stream(const Tokenizer& tokenizer, std::span<const Token> numbers, bool skip_special) {
  const std::size_t context = numbers[0];
  const auto detokenizer = tokenizer.detokenizer(numbers.subspan(1, context), skip_special);
  std::string pieces;
  for (const Token token : numbers.subspan(1 + context)) {
    pieces += to_hex(detokenizer->push(token)) + ',';
  }
  return pieces + to_hex(detokenizer->finish());
}

// A limit, or -1 for none, and then one or two texts, each after a colon.
std::string encode_input(const Tokenizer& tokenizer, std::istream& request) {
  int limit = 0;
  std::string first;
  std::string second;
  request >> limit >> first >> second;
  const Encoding encoding = tokenizer.encode_input(
      from_hex(first.substr(1)),
      second.empty() ? std::nullopt : std::optional(from_hex(second.substr(1))),
      limit < 0 ? std::nullopt : std::optional<std::size_t>(limit));
  return fmt::format("{},{},{}", join(encoding.tokens), join(encoding.types),
                     encoding.untruncated_size);
}

// The processor time that encoding takes, in seconds.
std::string time_encoding(const Tokenizer& tokenizer, std::istream& request, bool add_special) {
  std::string hex;
  request >> hex;
  const std::string text = from_hex(hex);
  const std::clock_t start = std::clock();
  tokenizer.encode(text, add_special);
  return std::to_string(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

std::string answer(const Tokenizer& tokenizer, std::istream& request) {
  std::string verb;
  bool flag = false;
  request >> verb >> flag;
  if (verb == "encode") {
    std::string hex;
    request >> hex;
    return join(tokenizer.encode(from_hex(hex), flag));
  }
  if (verb == "time") return time_encoding(tokenizer, request, flag);
  if (verb == "input") return encode_input(tokenizer, request);
  const std::vector<Token> numbers(std::istream_iterator<Token>(request), {});
  if (verb == "decode") return to_hex(tokenizer.decode(numbers, flag));
  if (verb == "stream") return stream(tokenizer, numbers, flag);
  if (verb == "bytes") return to_hex(tokenizer.bytes_of(numbers.at(0)));
  if (verb == "size") return std::to_string(tokenizer.size());
  require(verb == "ends", "unknown request {}", verb);
  return join(tokenizer.end_tokens());
}

void run(const std::vector<std::string>& arguments) {
  const std::string& model = arguments.at(1);
  if (arguments[0] == "resolve") {
    const HubFiles files = arguments.size() > 2 ? HubFiles::no_weights : HubFiles::all;
    std::cout << resolve_model(model, files) << '\n';
    return;
  }
  const auto tokenizer = load_tokenizer(*open_checkpoint(model, LoadFormat::dummy));
  require(tokenizer != nullptr, "{} has no tokenizer", model);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    std::cout << answer(*tokenizer, request) << '\n';
  }
}

}  // namespace
}  // namespace keel

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  try {
    keel::run({argv + 1, argv + argc});
  } catch (const keel::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
