#include "exactness/samples.h"

#include <cstring>

#include "engine/toy_rule.h"
#include "media/picture.h"
#include "ops/noise.h"

namespace keel::test {
namespace {

// It lies across a multiple of 64, where steps end and snapshots are taken.
Media make_picture(int boundary, std::uint64_t seed) {
  constexpr int kHigh = 3;
  constexpr int kWide = kPictureTokens / kHigh;
  auto picture = media::Picture::blank({kWide * kTokenPixels, kHigh * kTokenPixels});
  for (std::size_t i = 0; i < picture.rgb.size(); ++i) {
    picture.rgb[i] = static_cast<std::uint8_t>(ops::mix(seed, i));
  }
  return {boundary - kPictureTokens + 4,
          {1, kHigh, kWide},
          std::make_shared<const std::vector<std::byte>>(
              media::pack_picture(picture, {{128, 128, 128}, {64, 64, 64}}))};
}

// Texts grow with the index, and the last is the longest that the model takes.
Source make_source(Sources kind, const DecoderInfo& model, std::size_t index, std::size_t count) {
  const bool text = kind == Sources::texts;
  const int positions =
      text ? static_cast<int>(model.encoder_context * (index + 1) / count) : model.encoder_context;
  const std::size_t values = text ? positions : 2 * positions * kMelBins;
  auto content = std::make_shared<std::vector<std::byte>>(sizeof(float) * values);
  for (std::size_t i = 0; i < values; ++i) {
    const auto token = static_cast<Token>(ops::mix(index + count, i) % model.vocabulary);
    const float feature = 2 * ops::uniform_noise(index, static_cast<Token>(i)) - 1;
    std::memcpy(&(*content)[sizeof(float) * i], text ? static_cast<const void*>(&token) : &feature,
                sizeof(float));
  }
  return {positions, content};
}

// The second has every constraint, and it and the last are aligned.
void add_source(Request& request, Sources kind, const DecoderInfo& model, std::size_t index,
                std::size_t count) {
  request.source = make_source(kind, model, index, count);
  request.align = model.alignment_heads > 0 && (index == 1 || index + 1 == count);
  if (index != 1) return;
  request.banned_tokens = {2, 31};
  request.forced_last_token = 9;
  request.no_repeat_ngram = 2;
  request.rule = std::make_shared<ToyRule>();
}

}  // namespace

Request make_request(const Subject& subject, const Workload& workload, const DecoderInfo& model,
                     std::size_t index) {
  const int length = workload.prompt_lengths[index];
  Request request{.max_tokens = workload.max_tokens, .logprobs = 3, .prompt_logprobs = 2};
  for (int i = 0; i < length; ++i) {
    request.prompt.push_back(static_cast<Token>(ops::mix(index, i) % model.vocabulary));
  }
  if (subject.sources != Sources::none) {
    add_source(request, subject.sources, model, index, workload.prompt_lengths.size());
  }
  for (const int boundary : {ops::kChunkTokens, 3 * ops::kChunkTokens}) {
    if (subject.options.max_picture_tokens == 0 || length < boundary + 4) break;
    request.media.push_back(make_picture(boundary, ops::mix(index, boundary)));
  }
  const bool seeded = (workload.prompt_lengths.size() - index) % 2 == 1;
  request.sampling = {.temperature = seeded ? 1.5F : 0,
                      .top_p = index % 3 == 0 ? 1 : 0.95F,
                      .top_k = index % 3 == 1 ? 50 : 0,
                      .frequency_penalty = 1,
                      .repetition_penalty = 1.2F,
                      .seed = index};
  return request;
}

std::vector<Sample> run_alone(const Subject& subject, const Workload& workload,
                              const DecoderInfo& model, Driver& driver) {
  std::vector<Sample> samples;
  const auto add = [&](const Request& request) {
    const Transcript& alone = driver.run(request).transcript;
    require(alone.failure.empty(), "a request failed: {}", alone.failure);
    samples.push_back({request, alone});
    return alone.choices.at(0);
  };
  const auto request_at = std::bind_front(make_request, subject, workload, model);
  const std::size_t last = workload.prompt_lengths.size() - 1;

  if (subject.drafts > 0) {
    // Any drafter can guess a request that may say only one thing.
    Request monotonous = request_at(0);
    monotonous.sampling.logit_bias = {{7, 100.0F}};
    add(monotonous);
  }
  // This shares the start of the longest prompt, whose snapshots are then of no use to it.
  std::optional<Transcript::Choice> edited_answer;
  if (engine::StateLayout(model.states).slot_bytes > 0) {
    Request edited = request_at(last);
    if (edited.media.empty()) {
      Token& token = edited.prompt[edited.prompt.size() * 2 / 3];
      token = token == 0 ? 1 : 0;
    } else {
      edited.media.front().content = make_picture(0, 0).content;
    }
    edited_answer = add(edited);
  }

  // This has the longest prompt too, but none of its pages.
  if (subject.sources != Sources::none) {
    Request edited = request_at(last);
    edited.source = make_source(subject.sources, model, last + 1, last + 2);
    edited_answer = add(edited);
  }

  // Where an answer completes a page, the chat's next turn follows, with that answer in its prompt.
  bool has_next_turn = false;
  for (std::size_t index = 0; index <= last; ++index) {
    Request request = request_at(index);
    const Transcript::Choice answer = add(request);
    require(answer != edited_answer, "an edit of the prompt or the source changed nothing");
    if (request.prompt.size() % ops::kPageTokens + answer.tokens.size() <= ops::kPageTokens) {
      continue;
    }
    request.prompt.insert(request.prompt.end(), answer.tokens.begin(), answer.tokens.end());
    add(request);
    has_next_turn = true;
  }
  require(has_next_turn, "no answer completed a page");
  return samples;
}

Sample search_alone(const std::vector<Sample>& samples, int beams, Driver& driver) {
  Request request =
      std::ranges::find_if(samples, [](const Sample& sample) {
        const Request& asked = sample.request;
        return asked.prompt.size() % ops::kPageTokens + asked.max_tokens > ops::kPageTokens;
      })->request;
  request.choices = beams;
  request.beams.emplace();
  request.prompt_logprobs.reset();
  const Transcript& alone = driver.run(request).transcript;
  require(std::ssize(alone.choices) == beams, "the search failed: {}", alone.failure);
  return {request, alone};
}

std::map<int, Token> mixed_drafts(const std::vector<Sample>& samples) {
  std::map<int, Token> drafts;
  for (const auto& [request, alone] : samples) {
    const std::vector<Token>& answer = alone.choices.at(0).tokens;
    for (int i = 1; i < std::ssize(answer); ++i) {
      const Token wrong = answer[i] == 0 ? 1 : answer[i] - 1;
      drafts[static_cast<int>(request.prompt.size()) + i - 1] = i % 7 < 5 ? answer[i] : wrong;
    }
  }
  return drafts;
}

}  // namespace keel::test
