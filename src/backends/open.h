#pragma once

#include <memory>
#include <string_view>

#include "ops/backend.h"

namespace keel {

class ThreadPool;

// `device` is auto, cpu, cuda or hip; the last two may end in ":<index>". `auto` takes a GPU if
// this build has one to use. `pool` must outlive the backend.
std::unique_ptr<ops::Backend> open_backend(std::string_view device, ThreadPool& pool);

}  // namespace keel
