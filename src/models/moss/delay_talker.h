#pragma once

#include "models/moss/talker.h"

namespace keel::models::moss {

std::unique_ptr<Stage> build_delay_talker(const Talker::Parts& parts);

}  // namespace keel::models::moss
