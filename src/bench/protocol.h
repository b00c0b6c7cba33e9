#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/ids.h"
#include "bench/statistics.h"
#include "bench/transport.h"

// What the benchmark says to a server, and what it makes of the replies. Each reader throws if
// its reply is an error or is malformed.
namespace keel::bench {

struct ServedModel {
  std::string name;
  std::optional<int> max_model_len;
};

// The model called `wanted` in a reply from /v1/models, or the first if that is empty.
ServedModel read_model(const Recording& reply, const std::string& wanted);

// A streamed, greedy completion of exactly `output` tokens.
std::string completion_request(const std::string& model, std::span<const Token> prompt, int output,
                               const std::string& cache_salt);

// Also throws if the server did other work than was asked: a shorter or a cached prompt, or an
// answer of another length.
Timeline read_completion(const Recording& reply, int input, int output);

}  // namespace keel::bench
