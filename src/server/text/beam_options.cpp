#include "server/text/beam_options.h"

#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace keel {
namespace {

struct Option {
  std::string_view name;
  std::string_view harmless;  // a JSON list of the values that ask for nothing
};

constexpr Option kOnlyWithBeams[] = {{"length_penalty", "[1]"}, {"early_stopping", "[false]"}};

// Clients send a temperature of 0 for "do not sample", and one of 1 for "as the model has it".
constexpr Option kNotWithBeams[] = {{"stream", "[false]"},
                                    {"stop", "[[]]"},
                                    {"temperature", "[0, 1]"},
                                    {"top_k", "[0, -1]"},
                                    {"top_p", "[1]"},
                                    {"min_p", "[0]"},
                                    {"presence_penalty", "[0]"},
                                    {"frequency_penalty", "[0]"}};

void refuse_any(Fields& fields, std::span<const Option> options, std::string_view why) {
  for (const auto& [name, harmless] : options) {
    const Field field = fields[name];
    if (field && !field.is_one_of(harmless)) refuse(field.name(), "{} {}", name, why);
  }
}

BeamParams::EarlyStopping read_early_stopping(const Field& field) {
  using enum BeamParams::EarlyStopping;
  if (!field || field.is_one_of("[false]")) return when_unlikely;
  if (field.is_one_of("[true]")) return when_enough;
  if (!field.is_one_of(R"(["never"])")) field.must_be(R"(true, false or "never")");
  return never;
}

}  // namespace

void read_beam_options(Fields& fields, Request& request) {
  if (!fields["use_beam_search"].boolean().value_or(false)) {
    return refuse_any(fields, kOnlyWithBeams, "needs use_beam_search");
  }
  refuse_any(fields, kNotWithBeams, "is not supported with use_beam_search");
  // The checkpoint's defaults are for sampling.
  SamplingParams& sampling = request.sampling;
  sampling = {.temperature = 0,
              .repetition_penalty = fields["repetition_penalty"] ? sampling.repetition_penalty : 1,
              .logit_bias = std::move(sampling.logit_bias)};

  const BeamParams beams{
      fields["length_penalty"].number(-kMaxLengthPenalty, kMaxLengthPenalty).value_or(1),
      read_early_stopping(fields["early_stopping"])};
  // As in transformers, one beam is plain greedy decoding.
  if (request.choices > 1) request.beams = beams;
}

}  // namespace keel
