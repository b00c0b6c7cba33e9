#include "server/api.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "base/host_limits.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/json/parse.h"
#include "server/page/files.h"
#include "server/realtime/session.h"
#include "server/routes/table.h"
#include "server/text/sounds.h"

namespace keel {
namespace {

using routes::Action;
using routes::Body;

// They spend their time waiting, so there can be many.
constexpr int kDownloadThreads = 32;

void expect_method(const http::Request& request, std::string_view method) {
  if (request.method == method) return;
  throw ApiError(405, fmt::format("{} takes {}, not {}", request.path, method, request.method));
}

int busy_threads() { return std::clamp(usable_cores(), 2, 8); }

}  // namespace

struct Api::Job {
  const Action& action;
  ModelSlot* slot;
  http::Request request;
  std::shared_ptr<http::Responder> responder;
  std::chrono::steady_clock::time_point arrived = std::chrono::steady_clock::now();
  std::shared_ptr<const Json> json;  // once the body is parsed
  ModelSlot::Model lease;            // these two once the model is loaded
  std::optional<Call> call;
  std::optional<Translation> translation;

  // Takes a step, and tells the client of what it throws, in the words of the client's API.
  void attempt(FunctionRef<void()> step) const {
    answer_errors(*responder, [&] {
      try {
        step();
      } catch (const InvalidRequest& error) {
        if (translation) throw translation->reworded(error);
        throw;
      }
    });
  }
};

Api::Api(Catalog models, ApiOptions options)
    : options_(std::move(options)),
      decoding_(busy_threads()),
      downloads_(options_.downloads_pictures ? kDownloadThreads : 0),
      intake_(busy_threads()),
      models_(std::move(models)) {
  require(std::ranges::count(options_.access.keys, "") == 0, "an API key must not be empty");
}

Api::Api(ServedModel& model, std::vector<std::string> keys)
    : Api(catalog_of(model), {.access = {.keys = std::move(keys)},
                              .downloads_pictures = !model.picture_policy.hosts.empty()}) {}

// The queues' work uses the models.
Api::~Api() {
  // Sessions whose sockets have closed must first give up their requests.
  std::promise<void> ended;
  sessions_.post([&] { ended.set_value(); });
  ended.get_future().wait();
  for (TaskQueue* queue : {&sessions_, &intake_, &downloads_, &decoding_}) queue->stop();
}

// Only a request that will be served may fill the memory or the disk.
bool Api::takes_form(const http::Request& head) const {
  const Action* action = routes::find_action(head.path);
  if (!action || head.method != "POST") return false;
  options_.access.check_site(head);
  options_.access.check_key(head);
  expect_room(head);
  if (action->body != Body::form) return false;
  routes::default_model(models_, *action);
  return true;
}

std::string Api::reply_fields(const http::Request& head) const {
  return options_.access.cors_fields(head);
}

void Api::expect_room(const http::Request& request) const {
  if (request.others_open < options_.most_requests) return;
  throw ApiError(
      429,
      fmt::format("the queue is full, with {} requests (--max-num-queued-reqs): try again later",
                  options_.most_requests));
}

void Api::handle(http::Request request, std::shared_ptr<http::Responder> responder) {
  answer_errors(*responder, [&] { route(std::move(request), responder); });
}

std::unique_ptr<http::Receiver> Api::open(const http::Request& request,
                                          const std::shared_ptr<http::Channel>& channel) {
  if (request.path != realtime::kPath) return nullptr;
  options_.access.check_site(request);
  options_.access.check_origin(request);
  options_.access.check_key(request);
  expect_room(request);
  return realtime::open_session({*this, models_, sessions_, channel, request});
}

void Api::reject(int status, const std::string& reason, http::Responder& responder) {
  send_error(responder, ApiError(status, reason));
}

void Api::route(http::Request request, const std::shared_ptr<http::Responder>& responder) {
  const Access& access = options_.access;
  access.check_site(request);
  if (access.is_preflight(request)) return responder->send_text("");
  const std::string_view path = request.path;
  if (const std::optional<page::File> file = page::find_file(path)) {
    expect_method(request, "GET");
    return responder->send_as(file->type, file->bytes);
  }
  const Action* action = routes::find_action(path);
  const routes::Query* query = routes::find_query(path);
  if (query && !(action && request.method == action->method())) {
    if (query->needs_key) access.check_key(request);
    expect_method(request, "GET");
    const std::string body = query->answer(models_, path.substr(query->path.size()));
    return query->is_json ? responder->send(200, body) : responder->send_text(body);
  }
  access.check_key(request);
  if (path == realtime::kPath) throw ApiError(400, fmt::format("{} needs a WebSocket", path));
  if (!action) throw ApiError(404, fmt::format("there is no route {}", path));
  expect_method(request, action->method());
  ModelSlot& model = routes::default_model(models_, *action);
  expect_room(request);
  pass(std::make_shared<Job>(Job{*action, &model, std::move(request), responder}), intake_,
       &Api::parse);
}

void Api::pass(const std::shared_ptr<Job>& job, TaskQueue& queue,
               void (Api::*step)(const std::shared_ptr<Job>&)) {
  queue.post([this, job, step] {
    if (!job->responder->abandoned()) job->attempt([&] { (this->*step)(job); });
  });
}

void Api::parse(const std::shared_ptr<Job>& job) {
  http::Request& request = job->request;
  if (job->action.body == Body::none) request.body = "{}";
  job->json = job->action.body == Body::form ? request.form.to_json()
                                             : parse_json(std::exchange(request.body, {}));
  if (const Field name = Fields(*job->json)["model"]) job->slot = &find_model(models_, name.text());
  routes::expect_task(*job->slot, job->action);
  const std::thread::id worker = std::this_thread::get_id();
  job->slot->acquire([this, job, worker](ModelSlot::Model lease, const std::string& error) {
    if (!lease) return reject(503, error, *job->responder);
    job->lease = std::move(lease);
    // Only a request that has waited for its model queues again.
    if (std::this_thread::get_id() != worker) return pass(job, intake_, &Api::prepare);
    job->attempt([&] { prepare(job); });
  });
}

void Api::prepare(const std::shared_ptr<Job>& job) {
  if (job->action.translate) job->translation = job->action.translate(Field(job->json.get(), ""));
  const Json& body = job->translation ? *job->translation->chat : *job->json;
  Call& call = job->call.emplace(Call{*job->lease, Fields(body), job->responder});
  if (job->translation) call.translation = &*job->translation;
  call.form = std::move(job->request.form);
  call.name = job->request.path.substr(job->action.path.size());
  call.arrival = {job->arrived, job->lease};
  call.fields["model"];
  if (job->action.body == Body::messages) call.pictures = Pictures(call.fields, call.model);
  if (call.pictures.any_remote()) return pass(job, downloads_, &Api::download);
  const bool has_sounds =
      job->action.body == Body::messages && !find_sounds(call.fields, call.model).empty();
  if (call.pictures.count() > 0 || has_sounds) return pass(job, decoding_, &Api::perform);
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

}  // namespace keel
