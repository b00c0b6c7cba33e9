#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/models/model_slot.h"

namespace keel {

// A server's models, in the order that they were given. There is at least one.
using Catalog = std::vector<std::unique_ptr<ModelSlot>>;

// Of one model, which the caller keeps.
Catalog catalog_of(ServedModel& model);

// Throws a 404 unless a model goes by `name`.
ModelSlot& find_model(const Catalog& models, std::string_view name);

}  // namespace keel
