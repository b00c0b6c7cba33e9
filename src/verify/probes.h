#pragma once

#include <vector>

#include "verify/verify.h"

// Each probe throws if a request fails.
namespace keel::verify {

// The answers to the series and then to the openings, asked one at a time.
std::vector<Exchange> ask_greedily(const Client& client);

Finding probe_greedy(const Client& client, const Options& options,
                     const std::vector<Exchange>& answers);
Finding probe_perplexity(const Client& client, const Options& options);
Finding probe_prefix(const Client& client, const Options& options);
Finding probe_concurrency(const Client& client, const Options& options);
Finding probe_stall(const Client& client, const Options& options);
Finding probe_greedy_again(const Client& client, const std::vector<Exchange>& answers);

}  // namespace keel::verify
