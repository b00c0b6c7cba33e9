#include <algorithm>

#include "server/errors.h"
#include "server/json/writer.h"
#include "server/metrics/exposition.h"
#include "server/routes/routes.h"

namespace keel::routes {
namespace {

std::string_view name_of(Task task) {
  switch (task) {
    case Task::generate: return "generate";
    case Task::embed: return "embed";
    case Task::rerank: return "rerank";
    case Task::transcribe: return "transcribe";
    case Task::speak: return "speak";
    case Task::paint: return "image";
  }
  return "";
}

JsonWriter& write_model(JsonWriter& json, const ModelSlot& model, std::string_view name) {
  json.begin_object().field("id", name).field("object", "model").field("created", model.created());
  json.field("owned_by", "keel").field("task", name_of(model.task())).key("max_model_len");
  const std::optional<int> context = model.max_model_len();
  context ? json.value(*context) : json.value(nullptr);
  if (std::ranges::count(model.adapters(), name) > 0) json.field("parent", model.names().front());
  return json.end_object();
}

}  // namespace

std::string health(const Catalog& models, std::string_view) {
  if (!std::ranges::all_of(models, &ModelSlot::healthy)) {
    throw ApiError(503, "the device has failed: restart the server");
  }
  return R"({"status":"ok"})";
}

std::string version(const Catalog&, std::string_view) {
  return JsonWriter().begin_object().field("version", KEEL_VERSION).end_object().text();
}

std::string metrics(const Catalog& models, std::string_view) {
  std::vector<Reading> readings;
  readings.reserve(models.size());
  for (const auto& model : models) readings.push_back(model->read());
  return expose(readings);
}

std::string list_models(const Catalog& models, std::string_view) {
  JsonWriter json;
  json.begin_object().field("object", "list").key("data").begin_list();
  for (const auto& model : models) {
    for (const std::string& name : model->names()) write_model(json, *model, name);
    for (const std::string& name : model->adapters()) write_model(json, *model, name);
  }
  return json.end_list().end_object().text();
}

std::string list_voices(const Catalog& models, std::string_view) {
  auto first = std::ranges::find(models, Task::speak, &ModelSlot::task);
  if (first == models.end()) first = std::ranges::find_if(models, &ModelSlot::has_voices);
  if (first == models.end()) throw ApiError(404, "none of this server's models speaks");
  JsonWriter json;
  json.begin_object().key("voices").list((*first)->voices()).key("by_model").begin_object();
  for (const auto& model : models) {
    if (!model->has_voices()) continue;
    for (const std::string& name : model->names()) json.key(name).list(model->voices());
  }
  return json.end_object().end_object().text();
}

std::string show_model(const Catalog& models, std::string_view name) {
  JsonWriter json;
  return write_model(json, find_model(models, name), name).text();
}

}  // namespace keel::routes
