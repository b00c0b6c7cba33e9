#pragma once

#include <string>
#include <vector>

#include "server/http.h"
#include "server/served_model.h"
#include "server/task_queue.h"

namespace keel {

// Checks who is asking, and leads each request to its route.
class Api final : public http::Handler {
 public:
  // With no `keys`, anyone may ask.
  Api(ServedModel& model, std::vector<std::string> keys);

  bool takes_form(const http::Request& head) const override;
  void handle(http::Request request, std::shared_ptr<http::Responder> responder) override;
  void reject(int status, const std::string& reason, http::Responder& responder) override;

 private:
  struct Job;

  void route(http::Request request, const std::shared_ptr<http::Responder>& responder);
  // Has `queue` take a request's next step, unless its client has left by then.
  void pass(const std::shared_ptr<Job>& job, TaskQueue& queue,
            void (Api::*step)(const std::shared_ptr<Job>&));
  void parse(const std::shared_ptr<Job>& job);
  void download(const std::shared_ptr<Job>& job);
  void perform(const std::shared_ptr<Job>& job);
  void authorize(std::string_view authorization) const;

  ServedModel& model_;
  std::vector<std::string> keys_;
  // Pictures are slow to fetch and to decode, so text does not queue with them. Each of these
  // passes work only to those above it, which outlive it.
  TaskQueue decoding_;
  TaskQueue downloads_;
  TaskQueue intake_;  // parses, templates and tokenizes
};

}  // namespace keel
