#pragma once

#include "server/realtime/line.h"

namespace keel::realtime {

// Throws a 404 if there is no model for it. It waits for nothing, so a socket opens under any load.
std::unique_ptr<http::Receiver> open_session(Line line);

}  // namespace keel::realtime
