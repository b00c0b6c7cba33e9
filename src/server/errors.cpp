#include "server/errors.h"

#include "base/log.h"
#include "server/json/writer.h"

namespace keel {

std::string error_json(const ApiError& error) {
  JsonWriter json;
  const auto optional = [&](std::string_view name, const std::string& text) {
    text.empty() ? json.field(name, nullptr) : json.field(name, text);
  };
  json.begin_object().key("error").begin_object().field("message", error.what());
  json.field("type", error.status < 500 ? "invalid_request_error" : "server_error");
  optional("param", error.field);
  optional("code", error.code);
  return json.end_object().end_object().text();
}

void answer_errors(http::Responder& responder, FunctionRef<void()> work) {
  const auto answer = [&](const ApiError& error) {
    responder.send(error.status, error_json(error));
  };
  const log::RequestScope scope(responder.request_id());
  try {
    work();
  } catch (const ApiError& error) {
    answer(error);
  } catch (const InvalidRequest& error) {
    answer(ApiError(400, error.what(), error.field()));
  } catch (const std::exception& error) {
    log::error("a request failed: {}", error.what());
    answer(ApiError(500, error.what()));
  }
}

}  // namespace keel
