#include "engine/toy_decoder.h"

#include <algorithm>
#include <cmath>

#include "ops/noise.h"

namespace keel::test {
namespace {

using Value = std::uint32_t;  // 24 bits, so that a float holds it

Value blend(Value a, Value b) { return ops::mix(a, b) >> 40; }

// One layer's arithmetic. `at(position)` is that position's entry, or the slot.
Value run_layer(StateKind kind, Value input, int position, int encoder_tokens,
                FunctionRef<Value&(int)> at) {
  if (kind == StateKind::slot) return at(0) = blend(at(0), input);
  int first = 0;
  int end = position + 1;
  if (kind == StateKind::encoder) {
    end = encoder_tokens;
    for (int i = 0; i < end && position == 0; ++i) at(i) = blend(input, i);
  } else {
    if (kind == StateKind::window) first = std::max(end - ToyDecoder::kWindow, 0);
    at(position) = input;
  }
  for (int i = first; i < end; ++i) input = blend(input, at(i));
  return input;
}

void write_logits(float hidden, float* logits) {
  for (Token token = 0; token < ToyDecoder::kVocabulary; ++token) {
    const bool drawable = token < ToyDecoder::kThrowingToken;
    logits[token] = std::isnan(hidden) ? NAN
                    : drawable         ? 4 * ops::uniform_noise(static_cast<Value>(hidden), token)
                                       : -1000;
  }
}

Value& entry(const ops::Batch& batch, int row, StateKind kind, StateView view, int position) {
  const ops::Segment& segment = batch.segments[batch.row_segments[row]];
  require(batch.positions[row] == segment.first_position + row - segment.first_row &&
              segment.own.tokens == segment.first_position + segment.rows,
          "row {} does not match its segment", row);
  const ops::PageList& list = kind == StateKind::encoder ? segment.encoder : segment.own;
  const int block = kind == StateKind::slot
                        ? static_cast<int>(segment.slot)
                        : static_cast<int>(batch.pages[list.first + position / ops::kPageTokens]);
  require(block >= 0, "row {} reads a page or slot that it does not have", row);
  return reinterpret_cast<Value*>(view.base + block * view.stride)[position % ops::kPageTokens];
}

// The same model on plain arrays, a token at a time.
struct Reference {
  const DecoderInfo* info;
  int encoder_tokens;
  std::vector<std::vector<Value>> states{info->states.size(), std::vector<Value>(info->context)};
  std::vector<Token> tokens;
  std::vector<float> logits = std::vector<float>(info->vocabulary);

  void feed(Token token, int flavour) {
    Value value = token;
    for (std::size_t layer = 0; layer < states.size(); ++layer) {
      value = run_layer(info->states[layer].kind, blend(value, flavour),
                        static_cast<int>(tokens.size()), encoder_tokens,
                        [&](int position) -> Value& { return states[layer][position]; });
    }
    tokens.push_back(token);
    write_logits(static_cast<float>(value), logits.data());
  }

  Matrix row() { return {logits.data(), DType::f32, 1, info->vocabulary, info->vocabulary}; }

  Logprobs score(Token token, int top) {
    ops::RowScores scores{};
    ops::Score::twin({info->vocabulary}, {row(), &token, &top, &scores});
    return {scores.logprob, scores.rank, {scores.top, scores.top + top}};
  }

  ops::Adjustment adjustment(const Request& request, Token token) const {
    const SamplingParams& sampling = request.sampling;
    const auto output = std::span(tokens).subspan(request.prompt.size());
    const auto count = static_cast<float>(std::ranges::count(output, token));
    float offset = -(sampling.frequency_penalty * count + (count > 0) * sampling.presence_penalty);
    for (const auto& [biased, bias] : sampling.logit_bias) offset += biased == token ? bias : 0;
    const bool banned = std::ssize(output) < request.min_tokens &&
                        std::ranges::count(request.stop_tokens, token) > 0;
    return {token, std::ranges::count(tokens, token) > 0 ? sampling.repetition_penalty : 1,
            banned ? -INFINITY : offset};
  }

  TokenDone draw(const Request& request, int choice) {
    const SamplingParams& sampling = request.sampling;
    std::vector<ops::Adjustment> adjustments(info->vocabulary);
    for (Token token = 0; token < info->vocabulary; ++token) {
      adjustments[token] = adjustment(request, token);
    }
    const ops::SampleRow settings{
        .noise_key = ops::noise_key(sampling.seed, choice, static_cast<int>(tokens.size())),
        .temperature = sampling.temperature,
        .top_p = sampling.top_p,
        .min_p = sampling.min_p,
        .top_k = sampling.top_k,
        .adjustment_count = info->vocabulary};
    TokenDone event{choice};
    ops::Sample::twin({info->vocabulary, 1}, {row(), &settings, adjustments.data(), &event.token});
    if (request.logprobs) event.logprobs = score(event.token, *request.logprobs);
    if (tokens.size() + 1 == request.prompt.size() + request.max_tokens) {
      event.finish = Finish::length;
    }
    if (std::ranges::count(request.stop_tokens, event.token) > 0) event.finish = Finish::stop_token;
    return event;
  }
};

}  // namespace

ToyDecoder::ToyDecoder(ops::Plan& plan, const std::vector<StateKind>& layers)
    : info_{kVocabulary, kContext, static_cast<int>(layers.size()), 1},
      layer_(plan.select<ToyOp>({})),
      head_(plan.select<ToyOp>({}, ops::Lanes::together)),
      two_lanes_(plan.has_two_lanes()) {
  for (const StateKind kind : layers) {
    info_.states.push_back({kind, sizeof(Value), kind == StateKind::window ? kWindow : 0});
    if (kind == StateKind::encoder) info_.encoder_context = kEncoderContext;
  }
}

void ToyDecoder::embed(const Step& step, Matrix residual) const {
  const ops::Batch& batch = step.batch;
  head_({0, 0, batch.rows, [=, this](int row, int) {
           require(batch.tokens[row] != kThrowingToken, "the toy threw");
           const bool padding = batch.row_segments[row] == ops::kPaddingRow;
           *residual.row<float>(row) = padding ? NAN : static_cast<float>(batch.tokens[row]);
           prompt_rows += row >= batch.decode_rows ? 1 : 0;
         }});
}

void ToyDecoder::forward(const Step& step, Matrix residual) const {
  const ops::Batch& batch = step.batch;
  for (int layer = 0; layer < info_.layers; ++layer) {
    const StateKind kind = info_.states[layer].kind;
    const StateView view = step.state(StateId{layer});
    const bool last = layer == info_.layers - 1;
    layer_({0, batch.decode_rows, batch.rows, [=](int row, int flavour) {
              if (batch.row_segments[row] == ops::kPaddingRow) return;
              float& hidden = *residual.row<float>(row);
              hidden = static_cast<float>(run_layer(
                  kind, blend(static_cast<Value>(hidden), flavour), batch.positions[row],
                  batch.segments[batch.row_segments[row]].encoder.tokens,
                  [&](int position) -> Value& { return entry(batch, row, kind, view, position); }));
              if (last && batch.tokens[row] == kNanToken) hidden = NAN;
            }});
  }
}

void ToyDecoder::last_hidden(Matrix residual, Matrix output) const {
  head_({0, 0, residual.rows,
         [=](int row, int) { *output.row<float>(row) = *residual.row<float>(row); }});
}

void ToyDecoder::logits(Matrix residual, Matrix output) const {
  most_logit_rows = std::max(most_logit_rows, residual.rows);
  head_({0, 0, residual.rows, [=, this](int row, int) {
           write_logits(*residual.row<float>(row), output.row<float>(row));
           logit_rows += std::isnan(*residual.row<float>(row)) ? 0 : 1;
         }});
}

Transcript ToyDecoder::expected(const Request& request) const {
  Transcript transcript;
  Reference prompted{&info_, request.encoder_tokens};
  for (const Token token : request.prompt) {
    if (request.prompt_logprobs && !prompted.tokens.empty()) {
      transcript.add(prompted.score(token, *request.prompt_logprobs));
    }
    prompted.feed(token, two_lanes_ ? 1 : 0);
  }
  for (int choice = 0; choice < request.choices && request.max_tokens > 0; ++choice) {
    Reference reference = prompted;
    while (!transcript.choices[choice].finish) {
      const TokenDone event = reference.draw(request, choice);
      transcript.add(event);
      reference.feed(event.token, 0);
    }
  }
  return transcript;
}

std::vector<Token> toy_prompt(int length, int family) {
  std::vector<Token> prompt(length);
  for (int i = 0; i < length; ++i) {
    prompt[i] = static_cast<Token>(ops::mix(family, i) % ToyDecoder::kThrowingToken);
  }
  return prompt;
}

}  // namespace keel::test
