#include "server/text/beam_options.h"

#include <algorithm>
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

constexpr Option kOnlyWithDraws[] = {{"top_k", "[0, -1]"},
                                     {"top_p", "[1]"},
                                     {"min_p", "[0]"},
                                     {"presence_penalty", "[0]"},
                                     {"frequency_penalty", "[0]"}};

// Clients send a temperature of 0 for "do not sample", and one of 1 for "as the model has it".
constexpr Option kNotWithBeams[] = {
    {"stream", "[false]"}, {"stop", "[[]]"}, {"temperature", "[0, 1]"}};

bool is_asked(Fields& fields, const Option& option) {
  const Field field = fields[option.name];
  return field && !field.is_one_of(option.harmless);
}

void refuse_any(Fields& fields, std::span<const Option> options, std::string_view why) {
  for (const Option& option : options) {
    if (is_asked(fields, option)) refuse(std::string(option.name), "{} {}", option.name, why);
  }
}

BeamParams::EarlyStopping read_early_stopping(const Field& field) {
  using enum BeamParams::EarlyStopping;
  if (field.is_one_of("[false]")) return when_unlikely;
  if (field.is_one_of("[true]")) return when_enough;
  if (!field.is_one_of(R"(["never"])")) field.must_be(R"(true, false or "never")");
  return never;
}

BeamParams read_params(Fields& fields, BeamParams params) {
  if (const auto penalty = fields["length_penalty"].number(-kMaxLengthPenalty, kMaxLengthPenalty)) {
    params.length_penalty = *penalty;
  }
  if (const Field field = fields["early_stopping"]) {
    params.early_stopping = read_early_stopping(field);
  }
  return params;
}

}  // namespace

BeamDefaults read_beam_defaults(Fields& settings) {
  constexpr int kMostBeams = 64;
  return {settings["num_beams"].integer(1, kMostBeams).value_or(1), read_params(settings, {}),
          settings["repetition_penalty"].number(0.01, 100).value_or(1)};
}

bool asks_to_sample(Fields& fields) {
  return fields["temperature"] || std::ranges::any_of(kOnlyWithDraws, [&](const Option& option) {
           return is_asked(fields, option);
         });
}

void read_beam_options(Fields& fields, const BeamDefaults& defaults, TextRequest& request) {
  const std::optional<bool> asked = fields["use_beam_search"].boolean();
  if (!asked.value_or(defaults.count > 1 && !asks_to_sample(fields))) {
    return refuse_any(fields, kOnlyWithBeams, "needs use_beam_search");
  }
  const std::string_view why =
      asked ? "is not supported with use_beam_search"
            : "is not supported with this model's beam search; a temperature turns that off";
  refuse_any(fields, kNotWithBeams, why);
  refuse_any(fields, kOnlyWithDraws, why);
  // The checkpoint's other defaults are for sampling.
  SamplingParams& sampling = request.each.sampling;
  sampling = {.temperature = 0,
              .repetition_penalty = fields["repetition_penalty"] ? sampling.repetition_penalty
                                                                 : defaults.repetition_penalty,
              .logit_bias = std::move(sampling.logit_bias)};

  const BeamParams params = read_params(fields, defaults.params);
  request.least_beams = asked && fields["n"] ? 1 : defaults.count;
  // As in transformers, one beam is plain greedy decoding.
  if (std::max(request.each.choices, request.least_beams) > 1) request.each.beams = params;
}

}  // namespace keel
