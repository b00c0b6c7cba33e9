#pragma once

#include <chrono>
#include <vector>

#include "server/metrics/tally.h"
#include "server/text/text_request.h"

namespace keel {

// Times one request for text, and adds it to its model's metrics. A `choice` is a Piece's index.
class GenerationMeter {
 public:
  using Clock = std::chrono::steady_clock;

  // The first two must outlive the meter.
  GenerationMeter(Metrics& metrics, const TextRequest& request, Clock::time_point arrived);

  void on_submit();
  void on_prompt(int prompt, const PromptDone& event);
  void on_token(int choice);
  void on_finish(int choice, FinishReason reason);
  // Ends the choices that are still open.
  void on_cut(Ending ending);

 private:
  // Times are in seconds since the request arrived.
  struct Progress {
    double scheduled = 0;
    double first_token = 0;
    double last_token = 0;
    int tokens = 0;
  };

  double now() const;

  Metrics& metrics_;
  const TextRequest& request_;
  Clock::time_point arrived_;
  double submitted_ = 0;
  std::vector<Progress> choices_;
  std::size_t open_;
};

}  // namespace keel
