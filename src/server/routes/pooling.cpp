#include "server/routes/pooling.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <utility>

#include "base/log.h"
#include "server/errors.h"

namespace keel::routes {
namespace {

// Options of vLLM's and Cohere's, with the values that ask for what happens anyway.
constexpr std::pair<std::string_view, std::string_view> kUnsupported[] = {
    {"messages", "[]"},
    {"add_special_tokens", "[true]"},
    {"truncation_side", "[]"},
    {"normalize", "[]"},
    {"use_activation", "[true]"},
    {"embed_dtype", R"(["float32"])"},
    {"endianness", R"(["native", "little"])"},
    {"max_tokens_per_doc", "[0]"},
    {"rank_fields", "[]"},
    {"priority", "[0]"},
};

struct PoolingReply {
  void send(const std::vector<float>& values, const std::string& error) const {
    const bool finite =
        std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
    error.empty() && finite ? model.metrics->count_whole(arrival.time, static_cast<long>(tokens), 0)
                            : model.metrics->count_cut(Ending::error);
    require(error.empty(), "{}", error);
    require(finite,
            "the model's output is not finite; if it overflowed, serve it with --dtype float32");
    JsonWriter json;
    json.begin_object().field("id", id).field("model", model.names.front());
    write(json, values);
    json.key("usage").begin_object().field("prompt_tokens", tokens).field("total_tokens", tokens);
    responder->send(200, json.end_object().end_object().text());
    if (!model.logs_requests) return;
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival.time;
    log::info("{} done: {} inputs, {} tokens, {:.2f} s", id, inputs, tokens, taken.count());
  }

  void note_cancelled() const {
    model.metrics->count_cut(Ending::abort);
    const log::RequestScope scope(responder->request_id());
    if (model.logs_requests) log::info("{} cancelled", id);
  }

  Arrival arrival;
  ServedModel& model;
  std::shared_ptr<http::Responder> responder;
  std::string id;
  std::size_t inputs;
  std::size_t tokens;
  PoolingCall::Write write;
};

}  // namespace

PoolingCall::PoolingCall(Call& call) : call_(call) {
  for (const auto& [name, harmless] : kUnsupported) {
    const Field field = call.fields[name];
    if (field && !field.is_one_of(harmless)) refuse(field.name(), "{} is not supported", name);
  }
  call.fields["user"];
  const int context = call.model.max_model_len();
  if (const Field field = call.fields["truncate_prompt_tokens"]) {
    truncation_ = field.is_one_of("[-1]") ? context : field.integer(1, context);
  }
}

void PoolingCall::add_text(const Field& text, std::optional<std::string_view> query) {
  if (call_.responder->abandoned()) refuse(text.name(), "the client has left");
  const std::string own = call_.model.prepare(text.name(), text.text());
  const auto second = query ? std::optional<std::string_view>(own) : std::nullopt;
  Encoding encoding;
  try {
    encoding = call_.model.tokenizer->encode_input(query.value_or(own), second, truncation_);
  } catch (const InvalidRequest& error) {
    refuse(text.name(), "{}: {}", text.name(), error.what());
  }
  add(text, {std::move(encoding.tokens), std::move(encoding.types)},
      query ? " with the query" : "");
}

void PoolingCall::add_tokens(const Field& ids) {
  std::vector<Token> tokens = ids.tokens(call_.model.vocabulary());
  if (truncation_ && tokens.size() > *truncation_) tokens.resize(*truncation_);
  std::vector<int> types(tokens.size());
  add(ids, {std::move(tokens), std::move(types)});
}

void PoolingCall::add(const Field& field, PoolingInput input, std::string_view counted_with) {
  if (input.size() > call_.model.max_model_len()) {
    refuse(field.name(),
           "{} has {} tokens{}, but the limit is {}: shorten it, or set truncate_prompt_tokens",
           field.name(), input.size(), counted_with, call_.model.max_model_len());
  }
  call_.model.pooling->check(input, field.name());
  // Truncation may have left room for the whole text.
  input.tokens.shrink_to_fit();
  input.types.shrink_to_fit();
  tokens_ += input.size();
  inputs_.push_back(std::move(input));
}

void PoolingCall::start(std::string_view id_prefix, Write write, std::size_t held_bytes) {
  std::random_device random;
  const auto reply = std::make_shared<const PoolingReply>(
      PoolingReply{call_.arrival, call_.model, call_.responder,
                   fmt::format("{}-{:08x}{:08x}", id_prefix, random(), random()), inputs_.size(),
                   tokens_, std::move(write)});
  const auto abandoned = [reply] {
    const bool left = reply->responder->abandoned();
    if (left) reply->note_cancelled();
    return left;
  };
  const auto finish = [reply](std::vector<float> values, std::string error) {
    reply->model.text_thread.post([reply, values = std::move(values), error = std::move(error)] {
      answer_errors(*reply->responder, [&] { reply->send(values, error); });
    });
  };
  if (!call_.model.pooling->submit({std::move(inputs_), abandoned, finish, held_bytes})) {
    throw ApiError(429, "too many inputs are waiting: try again later");
  }
}

}  // namespace keel::routes
