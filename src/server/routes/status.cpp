#include <algorithm>

#include "server/errors.h"
#include "server/json/writer.h"
#include "server/routes/routes.h"

namespace keel::routes {
namespace {

JsonWriter& write_model(JsonWriter& json, const ServedModel& model, std::string_view name) {
  json.begin_object().field("id", name).field("object", "model").field("created", model.created);
  json.field("owned_by", "keel").field("max_model_len", model.max_model_len());
  return json.end_object();
}

}  // namespace

std::string health(const ServedModel& model, std::string_view) {
  if (!model.healthy()) throw ApiError(503, "the device has failed: restart the server");
  return R"({"status":"ok"})";
}

std::string version(const ServedModel&, std::string_view) {
  return JsonWriter().begin_object().field("version", KEEL_VERSION).end_object().text();
}

std::string list_models(const ServedModel& model, std::string_view) {
  JsonWriter json;
  json.begin_object().field("object", "list").key("data").begin_list();
  for (const std::string& name : model.names) write_model(json, model, name);
  return json.end_list().end_object().text();
}

std::string show_model(const ServedModel& model, std::string_view name) {
  expect_model(model, name);
  JsonWriter json;
  return write_model(json, model, name).text();
}

void expect_model(const ServedModel& model, std::string_view name) {
  if (std::ranges::count(model.names, name) > 0) return;
  throw ApiError(404,
                 fmt::format("the model \"{}\" does not exist: this server has \"{}\"",
                             name.substr(0, 256), model.names.front()),
                 "model", "model_not_found");
}

}  // namespace keel::routes
