#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ops/backend.h"
#include "runtime/peers.h"

namespace keel {

class ThreadPool;

// `device` is auto, cpu, cuda or hip; the last two may end in ":<index>". `auto` takes a GPU if
// this build has one to use. `pool` must outlive the backend.
std::unique_ptr<ops::Backend> open_backend(std::string_view device, ThreadPool& pool);

// What one of a host's ranks should open. They take cards in turn, from the first or from a list
// such as "cuda:2,3". Only the first keeps `auto`, and so may fall back to the CPU.
std::string device_of_rank(std::string_view device, int rank, int ranks);

// The names by which the ways between cards can be skipped, as kernels are.
inline constexpr std::string_view kWaysBetweenCards[] = {"card_windows", "host_windows", "nccl"};

// Every rank calls this, with a device that open_backend() gave.
std::unique_ptr<Peers> join_devices(Device& device, Links& links, RankRun stage,
                                    const std::vector<std::string>& skipped);

}  // namespace keel
