#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "ops/kv_cache.h"
#include "tensor/weight_format.h"

// Readers of what follows a flag. Each throws an Error that says what the value must be.
namespace keel::cli {

// Takes vLLM's suffixes: k, m and g are powers of 1,000, and K, M and G of 1,024.
std::int64_t read_integer(std::string_view text, std::int64_t lowest, std::int64_t highest);
double read_number(std::string_view text, double lowest, double highest);

std::optional<DType> read_dtype(std::string_view text);  // empty for `auto`
std::pair<std::optional<DType>, ops::CacheCodes> read_cache_type(std::string_view text);
WeightFormat read_quantization(std::string_view text);
LoadFormat read_load_format(std::string_view text);

}  // namespace keel::cli
