#pragma once

#include "server/served_model.h"

namespace keel::fuzz {

// A chat model that requests can be read for, but that computes nothing. It takes no pictures.
const ServedModel& idle_model();

}  // namespace keel::fuzz
