#include "verify/answer.h"

#include <nlohmann/json.hpp>

#include "bench/protocol.h"

namespace keel::verify {

Answer read_choice(const Json& choice) {
  Answer answer{.text = choice.at("text").get<std::string>()};
  const Json& scores = bench::member(choice, "logprobs");
  const Json& tokens = bench::member(scores, "tokens");
  const Json& tops = bench::member(scores, "top_logprobs");
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    ScoredToken scored{.token = tokens.at(i).get<std::string>()};
    const Json& logprob = scores.at("token_logprobs").at(i);
    if (logprob.is_number()) scored.logprob = logprob.get<double>();
    if (i < tops.size()) {
      for (const auto& other : tops.at(i).items()) {
        if (other.value().is_number()) scored.likeliest[other.key()] = other.value().get<double>();
      }
    }
    answer.tokens.push_back(std::move(scored));
  }
  return answer;
}

Json write_choice(const Answer& answer) {
  Json scores;
  for (const auto& [token, logprob, likeliest] : answer.tokens) {
    scores["tokens"].push_back(token);
    scores["token_logprobs"].push_back(logprob ? Json(*logprob) : Json());
    scores["top_logprobs"].push_back(Json(likeliest));
  }
  return {{"text", answer.text}, {"logprobs", std::move(scores)}};
}

std::string excerpt(const std::string& text) {
  constexpr std::size_t kLongest = 40;
  return Json(text.substr(0, kLongest)).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

}  // namespace keel::verify
