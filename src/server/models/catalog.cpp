#include "server/models/catalog.h"

#include <algorithm>

#include "server/errors.h"

namespace keel {

Catalog catalog_of(ServedModel& model) {
  Catalog models;
  models.push_back(
      std::make_unique<ModelSlot>(ModelSlot::Spec{.names = model.names,
                                                  .task = model.task,
                                                  .adapters = model.adapters,
                                                  .takes_sounds = model.sound_processor.has_value(),
                                                  .speaks_replies = model.engine && model.speaker},
                                  ModelSlot::Model(&model, [](ServedModel*) {})));
  return models;
}

ModelSlot& find_model(const Catalog& models, std::string_view name) {
  std::string known;
  for (const auto& model : models) {
    if (std::ranges::count(model->names(), name) + std::ranges::count(model->adapters(), name) > 0)
      return *model;
    known += fmt::format("{}\"{}\"", known.empty() ? "" : ", ", model->names().front());
    for (const std::string& adapter : model->adapters()) known += fmt::format(", \"{}\"", adapter);
  }
  throw ApiError(404,
                 fmt::format("the model \"{}\" does not exist: this server has {}",
                             name.substr(0, 256), known),
                 "model", "model_not_found");
}

}  // namespace keel
