#include "server/routes/delivery.h"

#include <utility>

#include "base/log.h"
#include "server/errors.h"

namespace keel {

std::string fresh_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:016x}", prefix, random_bits(), random_bits());
}

Delivery::Delivery(Call& call, const TextRequest& request, std::string_view id_prefix)
    : responder_(call.responder),
      id_(fresh_id(id_prefix)),
      model_name_(call.model.name_with(request.each.adapter)),
      logged_(call.model.logs_requests),
      streamed_(call.fields["stream"].boolean().value_or(false)) {}

void Delivery::start(std::unique_ptr<Delivery> delivery,
                     const std::shared_ptr<Generation>& generation) {
  const std::shared_ptr<http::Responder> responder = delivery->responder_;
  if (delivery->streamed_) responder->begin_events();
  generation->start(std::move(delivery));
  tie_to_client(*responder, generation);
}

void Delivery::on_end(Outcome outcome, const Usage& usage, const std::string& error) {
  const log::RequestScope scope(responder_->request_id());
  if (outcome == Outcome::failed) {
    log::error("{} failed: {}", id_, error);
    return send_error(*responder_, ApiError(500, error));
  }
  if (logged_) log_end(outcome, usage);
  if (outcome == Outcome::cancelled) return;
  answer_errors(*responder_, [&] {
    if (!streamed_) return send_whole(usage);
    send_last_events(usage);
    responder_->end_events();
  });
}

void Delivery::log_end(Outcome outcome, const Usage& usage) const {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started_;
  log::info("{} {}: {} prompt tokens ({} cached), {} generated, {:.2f} s", id_,
            outcome == Outcome::complete ? "done" : "cancelled", usage.prompt_tokens,
            usage.cached_tokens, usage.completion_tokens, taken.count());
}

}  // namespace keel
