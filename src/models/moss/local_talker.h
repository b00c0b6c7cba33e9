#pragma once

#include "models/moss/talker.h"

namespace keel::models::moss {

std::unique_ptr<Stage> build_local_talker(const Talker::Parts& parts, const Config& config);

}  // namespace keel::models::moss
