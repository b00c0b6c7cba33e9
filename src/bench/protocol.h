#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "base/json.h"
#include "bench/statistics.h"
#include "bench/transport.h"

// What the measuring tools say to a server, and what they make of the replies. Each reader throws
// if its reply is an error or is malformed.
namespace keel::bench {

struct ServedModel {
  std::string name;
  std::optional<int> max_model_len;
  bool is_keel = false;
};

// A server's URL as users write it, made to end in /v1.
std::string api_root(std::string_view url);

// Null if there is no such member.
const Json& member(const Json& object, const char* key);
std::optional<int> count_in(const Json& object, const char* key);

// The message of OpenAI's error object, or else the start of whatever came, on one line.
std::string complaint(std::string_view body);
void require_ok(const Recording& reply);

// The model called `wanted` in a reply from /v1/models, or the first if that is empty.
ServedModel read_model(const Recording& reply, const std::string& wanted);

// A streamed, greedy completion of exactly `output` tokens.
std::string completion_request(const std::string& model, std::span<const Token> prompt, int output,
                               const std::string& cache_salt);

// Also throws if the server did other work than was asked: a shorter or a cached prompt, or an
// answer of another length.
Timeline read_completion(const Recording& reply, int input, int output);

}  // namespace keel::bench
