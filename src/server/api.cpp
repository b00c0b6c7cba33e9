#include "server/api.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/host_limits.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/json/parse.h"
#include "server/routes/routes.h"

namespace keel {
namespace {

// They spend their time waiting, so there can be many.
constexpr int kDownloadThreads = 32;

// Quick enough for the I/O thread, so that a health check never waits behind a long prompt.
struct Query {
  std::string_view path;  // one that ends in a slash takes a name after it
  std::string (*answer)(const ServedModel& model, std::string_view name);
  bool needs_key = true;
};

enum class Body { json, messages, form };

struct Action {
  std::string_view path;
  void (*run)(Call& call);
  std::optional<Task> task;  // empty: any model serves it
  Body body = Body::json;
};

constexpr Query kQueries[] = {{"/health", routes::health, false},
                              {"/version", routes::version, false},
                              {"/v1/models", routes::list_models},
                              {"/v1/models/", routes::show_model}};

constexpr Action kActions[] = {
    {"/v1/completions", routes::completions, Task::generate},
    {"/v1/chat/completions", routes::chat_completions, Task::generate, Body::messages},
    {"/v1/embeddings", routes::embeddings, Task::embed},
    {"/v1/rerank", routes::rerank, Task::rerank},
    {"/v1/audio/transcriptions", routes::transcriptions, Task::transcribe, Body::form},
    {"/v1/audio/translations", routes::translations, Task::transcribe, Body::form},
    {"/tokenize", routes::tokenize, std::nullopt, Body::messages},
    {"/detokenize", routes::detokenize}};

void expect_task(const ServedModel& model, const Action& asked) {
  if (!asked.task || asked.task == model.task) return;
  std::string served;
  for (const Action& action : kActions) {
    if (action.task != model.task) continue;
    served += fmt::format("{}{}", served.empty() ? "" : " and ", action.path);
  }
  throw ApiError(404, fmt::format("{} does not serve {}: it serves {}", model.names.front(),
                                  asked.path, served));
}

// Takes a time that does not depend on where the two differ.
bool same_secret(std::string_view offered, std::string_view secret) {
  std::size_t difference = offered.size() ^ secret.size();
  for (std::size_t i = 0; i < offered.size(); ++i) {
    difference |= static_cast<unsigned char>(offered[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

std::string_view bearer_of(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  const bool is_bearer =
      std::ranges::equal(authorization.substr(0, kScheme.size()), kScheme,
                         [](unsigned char sent, char own) { return std::tolower(sent) == own; });
  return is_bearer ? authorization.substr(kScheme.size()) : "";
}

void expect_method(const http::Request& request, std::string_view method) {
  if (request.method == method) return;
  throw ApiError(405, fmt::format("{} takes {}, not {}", request.path, method, request.method));
}

int busy_threads() { return std::clamp(usable_cores(), 2, 8); }

}  // namespace

struct Api::Job {
  const Action& action;
  http::Request request;
  std::shared_ptr<http::Responder> responder;
  std::shared_ptr<const Json> json;  // these two once the body is parsed
  std::optional<Call> call;
};

Api::Api(ServedModel& model, std::vector<std::string> keys)
    : model_(model),
      keys_(std::move(keys)),
      decoding_(model.picture_processor ? busy_threads() : 0),
      downloads_(model.picture_policy.hosts.empty() ? 0 : kDownloadThreads),
      intake_(busy_threads()) {
  require(std::ranges::count(keys_, "") == 0, "an API key must not be empty");
}

// Only a request that will be served may fill the disk.
bool Api::takes_form(const http::Request& head) const {
  const Action* action = std::ranges::find(kActions, head.path, &Action::path);
  if (action == std::end(kActions) || action->body != Body::form) return false;
  authorize(head.authorization);
  expect_method(head, "POST");
  expect_task(model_, *action);
  return true;
}

void Api::handle(http::Request request, std::shared_ptr<http::Responder> responder) {
  answer_errors(*responder, [&] { route(std::move(request), responder); });
}

void Api::reject(int status, const std::string& reason, http::Responder& responder) {
  responder.send(status, error_json(ApiError(status, reason)));
}

void Api::route(http::Request request, const std::shared_ptr<http::Responder>& responder) {
  const std::string_view path = request.path;
  for (const Query& query : kQueries) {
    if (query.path.ends_with('/') ? !path.starts_with(query.path) : path != query.path) continue;
    if (query.needs_key) authorize(request.authorization);
    expect_method(request, "GET");
    return responder->send(200, query.answer(model_, path.substr(query.path.size())));
  }
  authorize(request.authorization);
  const Action* action = std::ranges::find(kActions, path, &Action::path);
  if (action == std::end(kActions)) throw ApiError(404, fmt::format("there is no route {}", path));
  expect_method(request, "POST");
  expect_task(model_, *action);
  pass(std::make_shared<Job>(Job{*action, std::move(request), responder}), intake_, &Api::parse);
}

void Api::pass(const std::shared_ptr<Job>& job, TaskQueue& queue,
               void (Api::*step)(const std::shared_ptr<Job>&)) {
  queue.post([this, job, step] {
    if (!job->responder->abandoned()) answer_errors(*job->responder, [&] { (this->*step)(job); });
  });
}

void Api::parse(const std::shared_ptr<Job>& job) {
  http::Request request = std::exchange(job->request, {});
  job->json = job->action.body == Body::form ? request.form.to_json()
                                             : parse_json(std::exchange(request.body, {}));
  Call& call = job->call.emplace(Call{model_, Fields(*job->json), job->responder});
  call.form = std::move(request.form);
  if (const Field name = call.fields["model"]) routes::expect_model(model_, name.text());
  if (job->action.body == Body::messages) call.pictures = Pictures(call.fields, model_);
  if (call.pictures.any_remote()) return pass(job, downloads_, &Api::download);
  if (call.pictures.count() > 0) return pass(job, decoding_, &Api::perform);
  perform(job);
}

void Api::download(const std::shared_ptr<Job>& job) {
  job->call->pictures.download([&] { return job->responder->abandoned(); });
  pass(job, decoding_, &Api::perform);
}

void Api::perform(const std::shared_ptr<Job>& job) {
  job->action.run(*job->call);
  if (const auto unknown = job->call->fields.unread()) {
    log::warning("{}: ignored the unknown fields {}", job->action.path, *unknown);
  }
}

void Api::authorize(std::string_view authorization) const {
  const std::string_view offered = bearer_of(authorization);
  const auto fits = [&](const std::string& key) { return same_secret(offered, key); };
  if (keys_.empty() || std::ranges::any_of(keys_, fits)) return;
  throw ApiError(401, "the API key is missing or wrong: send \"Authorization: Bearer KEY\"", "",
                 "invalid_api_key");
}

}  // namespace keel
