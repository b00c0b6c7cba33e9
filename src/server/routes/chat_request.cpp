#include "server/routes/chat_request.h"

#include <utility>

#include "base/error.h"
#include "server/text/messages.h"
#include "server/text/options.h"
#include "server/text/tools.h"

namespace keel::routes {
namespace {

std::optional<int> read_logprobs(Fields& fields) {
  const int top = fields["top_logprobs"].integer(0, ops::kMaxTopLogprobs).value_or(0);
  if (fields["logprobs"].boolean().value_or(false)) return top;
  if (top > 0) refuse("top_logprobs", "top_logprobs needs logprobs to be true");
  return std::nullopt;
}

// Pictures are decoded only once they are known to fit, so the context bounds their memory.
Prompt read_prompt(Call& call, const std::string& cache_salt) {
  Prompt prompt = read_chat_prompt(call.fields, call.model, call.pictures.measure());
  const int context = call.model.engine->max_model_len();
  if (!prompt.media.empty() && std::ssize(prompt.tokens) > context) {
    refuse("messages",
           "with its pictures the prompt has {} tokens, but the maximum context length is {}",
           prompt.tokens.size(), context);
  }
  call.pictures.decode(prompt.media, cache_salt);
  return prompt;
}

TextRequest read_request(Call& call, Overflow overflow) {
  Fields& fields = call.fields;
  ToolOptions tools = read_tool_options(fields, call.model);
  fields["reasoning_effort"];  // for the prompt's reader, and so not to be refused
  TextRequest request = read_text_options(fields, call.model);
  if (fields["echo"].boolean().value_or(false)) refuse("echo", "echo is not supported in chat");
  const std::optional<int> older = fields["max_tokens"].integer(1, kAnyCount);
  const std::optional<int> newer = fields["max_completion_tokens"].integer(1, kAnyCount);
  request.max_tokens = newer ? newer : older;
  if (request.max_tokens && overflow == Overflow::lowered) {
    request.default_max_tokens = *std::exchange(request.max_tokens, std::nullopt);
  }
  request.each.logprobs = read_logprobs(fields);
  request.continues_prompt = fields["continue_final_message"].boolean().value_or(false);
  request.prompts.push_back(read_prompt(call, request.each.cache_salt));
  const int longest = call.model.engine->max_model_len() - 1;
  if (overflow == Overflow::lowered && std::ssize(request.prompts[0].tokens) > longest) {
    // Anthropic's own words, on which its agents shorten a conversation.
    refuse("messages", "prompt is too long: {} tokens > {} maximum",
           request.prompts[0].tokens.size(), longest);
  }
  shape_replies(fields, call.model, std::move(tools), request);
  return request;
}

}  // namespace

// The engine knows a prompt and max_tokens, which chat calls otherwise.
std::shared_ptr<Generation> prepare_chat(Call& call, Overflow overflow, bool is_spoken) {
  if (call.model.defaults.text_to_text) {
    refuse("model", "{} does not serve chats: it serves /v1/completions", call.model.names.front());
  }
  TextRequest request = read_request(call, overflow);
  request.each.hands_over = is_spoken;
  if (is_spoken && (request.each.choices > 1 || request.each.beams))
    refuse("n", "a spoken reply has one choice, and no beams");
  try {
    return std::make_shared<Generation>(call.model, std::move(request), call.arrival);
  } catch (const InvalidRequest& error) {
    if (error.field() == "prompt") throw InvalidRequest("messages", error.what());
    if (error.field() == "max_tokens" && call.fields["max_completion_tokens"]) {
      throw InvalidRequest("max_completion_tokens", error.what());
    }
    throw;
  }
}

}  // namespace keel::routes
