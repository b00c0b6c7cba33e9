#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "server/routes/routes.h"
#include "server/text/generation.h"

namespace keel {

// `prefix` and 32 random digits.
std::string fresh_id(std::string_view prefix);

// Has a job cancelled if its client leaves, and held while that lags. It is not kept alive.
template <class Job>
void tie_to_client(http::Responder& responder, const std::shared_ptr<Job>& job) {
  responder.on_abandoned([weak = std::weak_ptr(job)] {
    if (const auto open = weak.lock()) open->cancel();
  });
  responder.on_lagging([weak = std::weak_ptr(job)](bool is_lagging) {
    if (const auto open = weak.lock()) open->hold(is_lagging);
  });
}

// Ties a generation to its client, in whichever API: the stream's start, failure, and the log.
class Delivery : public TextSink {
 public:
  Delivery(Call& call, const TextRequest& request, std::string_view id_prefix);

  // Starts `generation`, and cancels it if the client leaves.
  static void start(std::unique_ptr<Delivery> delivery,
                    const std::shared_ptr<Generation>& generation);

  void on_end(Outcome outcome, const Usage& usage, const std::string& error) final;

 protected:
  // One of these is called for a generation that is complete.
  virtual void send_whole(const Usage& usage) = 0;
  virtual void send_last_events(const Usage& usage) = 0;

  http::Responder& responder() const { return *responder_; }
  const std::string& id() const { return id_; }
  const std::string& model_name() const { return model_name_; }
  bool streamed() const { return streamed_; }

 private:
  void log_end(Outcome outcome, const Usage& usage) const;

  std::shared_ptr<http::Responder> responder_;
  std::string id_;
  std::string model_name_;
  bool logged_;
  bool streamed_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace keel
