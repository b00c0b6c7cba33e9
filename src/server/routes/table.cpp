#include "server/routes/table.h"

#include <algorithm>

#include "server/errors.h"

namespace keel::routes {
namespace {

constexpr Query kQueries[] = {{"/health", health, false},         {"/version", version},
                              {"/metrics", metrics, true, false}, {"/v1/audio/voices", list_voices},
                              {"/v1/models", list_models},        {"/v1/models/", show_model}};

constexpr Action kActions[] = {
    {"/v1/completions", completions, Task::generate},
    {"/v1/chat/completions", chat_completions, Task::generate, Body::messages},
    {"/v1/responses", responses, Task::generate, Body::messages, from_responses},
    {"/v1/messages", messages, Task::generate, Body::messages, from_anthropic},
    {"/v1/messages/count_tokens", count_message_tokens, Task::generate, Body::messages,
     from_anthropic},
    {"/v1/embeddings", embeddings, Task::embed},
    {"/v1/rerank", rerank, Task::rerank},
    {"/v1/audio/transcriptions", transcriptions, Task::transcribe, Body::form},
    {"/v1/audio/translations", translations, Task::transcribe, Body::form},
    {"/v1/audio/speech", speak, Task::speak},
    {"/v1/audio/voices", add_voice, Task::speak, Body::form},
    {"/v1/audio/voices/", remove_voice, Task::speak, Body::none},
    {"/v1/images/generations", generate_images, Task::paint},
    {"/v1/images/edits", edit_images, Task::paint, Body::form},
    {"/tokenize", tokenize, std::nullopt, Body::messages},
    {"/detokenize", detokenize}};

template <class Route, std::size_t kCount>
const Route* find_route(const Route (&routes)[kCount], std::string_view path) {
  for (const Route& route : routes) {
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path)
      return &route;
  }
  return nullptr;
}

bool serves(const ModelSlot& model, const Action& action) {
  if (action.task) return action.task == model.task();
  return model.task() != Task::speak && model.task() != Task::paint;
}

}  // namespace

const Query* find_query(std::string_view path) { return find_route(kQueries, path); }

const Action* find_action(std::string_view path) { return find_route(kActions, path); }

void expect_task(const ModelSlot& model, const Action& asked) {
  if (serves(model, asked)) return;
  std::string served;
  for (const Action& action : kActions) {
    if (action.task != model.task() || action.translate ||
        action.path.starts_with("/v1/audio/voices"))
      continue;
    served += fmt::format("{}{}", served.empty() ? "" : " and ", action.path);
  }
  throw ApiError(404, fmt::format("{} does not serve {}: it serves {}", model.names().front(),
                                  asked.path, served));
}

ModelSlot& default_model(const Catalog& models, const Action& action) {
  for (const auto& model : models) {
    if (serves(*model, action)) return *model;
  }
  if (models.size() == 1) expect_task(*models.front(), action);
  throw ApiError(404, fmt::format("none of this server's models serves {}", action.path));
}

}  // namespace keel::routes
