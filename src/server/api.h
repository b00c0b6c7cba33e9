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

  void handle(http::Request request, std::shared_ptr<http::Responder> responder) override;
  void reject(int status, const std::string& reason, http::Responder& responder) override;

 private:
  void route(http::Request request, const std::shared_ptr<http::Responder>& responder);
  void authorize(std::string_view authorization) const;

  ServedModel& model_;
  std::vector<std::string> keys_;
  TaskQueue intake_;  // parses, templates and tokenizes
};

}  // namespace keel
