#pragma once

#include <string>
#include <vector>

#include "server/access.h"
#include "server/http.h"
#include "server/models/catalog.h"
#include "server/served_model.h"
#include "server/task_queue.h"

namespace keel {

struct ApiOptions {
  Access access;
  int most_requests = 4096;  // that wait or run, in all models together
  bool downloads_pictures = false;
};

// Checks who is asking, and leads each request to its model and its route.
class Api final : public http::Handler {
 public:
  Api(Catalog models, ApiOptions options);
  // For one model, which must outlive it. With no `keys`, anyone may ask.
  Api(ServedModel& model, std::vector<std::string> keys);
  ~Api() override;

  const Catalog& models() const { return models_; }

  bool takes_form(const http::Request& head) const override;
  std::string reply_fields(const http::Request& head) const override;
  void handle(http::Request request, std::shared_ptr<http::Responder> responder) override;
  std::unique_ptr<http::Receiver> open(const http::Request& request,
                                       const std::shared_ptr<http::Channel>& channel) override;
  void reject(int status, const std::string& reason, http::Responder& responder) override;

 private:
  struct Job;

  void route(http::Request request, const std::shared_ptr<http::Responder>& responder);
  void expect_room(const http::Request& request) const;
  // Has `queue` take a request's next step, unless its client has left by then.
  void pass(const std::shared_ptr<Job>& job, TaskQueue& queue,
            void (Api::*step)(const std::shared_ptr<Job>&));
  void parse(const std::shared_ptr<Job>& job);
  void prepare(const std::shared_ptr<Job>& job);
  void download(const std::shared_ptr<Job>& job);
  void perform(const std::shared_ptr<Job>& job);

  ApiOptions options_;
  // Pictures are slow to fetch and to decode, so text does not queue with them.
  TaskQueue decoding_;
  TaskQueue downloads_;
  TaskQueue intake_;       // parses, templates and tokenizes
  TaskQueue sessions_{1};  // of /v1/realtime, which only pass events on
  Catalog models_;         // goes first, since a model that has loaded passes work to a queue
};

}  // namespace keel
