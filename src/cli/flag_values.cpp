#include "cli/flag_values.h"

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"

namespace keel::cli {
namespace {

template <class Value>
Value choose(std::string_view text,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  fail("not supported: it must be one of {}", names);
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  Number number = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> parse_scaled(std::string_view text) {
  constexpr std::string_view kSuffixes = "kmgKMG";
  const std::size_t suffix = text.empty() ? std::string_view::npos : kSuffixes.find(text.back());
  if (suffix == std::string_view::npos) return parse<std::int64_t>(text);
  const double unit = std::pow(suffix < 3 ? 1000 : 1024, suffix % 3 + 1);
  const std::optional<double> count = parse<double>(text.substr(0, text.size() - 1));
  if (!count || !(std::abs(*count * unit) < 0x1p62)) return std::nullopt;
  return std::llround(*count * unit);
}

}  // namespace

std::int64_t read_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  const std::optional<std::int64_t> number = parse_scaled(text);
  require(number >= lowest && number <= highest, "it must be a whole number from {} to {}", lowest,
          highest);
  return *number;
}

double read_number(std::string_view text, double lowest, double highest) {
  const std::optional<double> number = parse<double>(text);
  require(number >= lowest && number <= highest, "it must be a number from {} to {}", lowest,
          highest);
  return *number;
}

std::optional<DType> read_dtype(std::string_view text) {
  return choose<std::optional<DType>>(text, {{"auto", std::nullopt},
                                             {"float32", DType::f32},
                                             {"float", DType::f32},
                                             {"float16", DType::f16},
                                             {"half", DType::f16},
                                             {"bfloat16", DType::bf16}});
}

std::pair<std::optional<DType>, ops::CacheCodes> read_cache_type(std::string_view text) {
  if (text == "fp8" || text == "fp8_e4m3") return {std::nullopt, ops::CacheCodes::fp8};
  if (text == "int8") return {std::nullopt, ops::CacheCodes::int8};
  try {
    return {read_dtype(text), ops::CacheCodes::none};
  } catch (const Error& error) {
    fail("{}, fp8, fp8_e4m3, int8", error.what());
  }
}

WeightFormat read_quantization(std::string_view text) {
  return choose<WeightFormat>(
      text,
      {{"int4", WeightFormat::int4}, {"int8", WeightFormat::int8}, {"fp8", WeightFormat::fp8}});
}

LoadFormat read_load_format(std::string_view text) {
  return choose<LoadFormat>(text, {{"auto", LoadFormat::stored},
                                   {"safetensors", LoadFormat::stored},
                                   {"gguf", LoadFormat::stored},
                                   {"dummy", LoadFormat::dummy}});
}

}  // namespace keel::cli
