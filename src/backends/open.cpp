#include "backends/open.h"

#include <algorithm>
#include <charconv>

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/ranks/join.h"
#include "base/error.h"
#include "base/log.h"

namespace keel {
namespace {

#if defined(KEEL_GPU)

std::string_view built_vendor() { return gpu::vendor(); }

std::unique_ptr<ops::Backend> open_card(int index, ThreadPool& pool) {
  return gpu::make_backend(gpu::open_gpu(index), pool);
}

#else

std::string_view built_vendor() { return ""; }

std::unique_ptr<ops::Backend> open_card(int, ThreadPool&) { fail("this build has no GPU backend"); }

#endif

int card_index(std::string_view device, std::size_t colon) {
  if (colon == std::string_view::npos) return 0;
  int index = -1;
  const char* end = device.data() + device.size();
  const auto parsed = std::from_chars(device.data() + colon + 1, end, index);
  require(parsed.ptr == end && index >= 0, "--device {}: expected the number of one card after ':'",
          device);
  return index;
}

}  // namespace

std::string device_of_rank(std::string_view device, int rank, int ranks) {
  const std::size_t colon = device.find(':');
  if (colon == std::string_view::npos) {
    const std::string_view vendor = device == "auto" ? built_vendor() : device;
    return rank == 0 || vendor.empty() || vendor == "cpu" ? std::string(device)
                                                          : fmt::format("{}:{}", vendor, rank);
  }
  std::string_view cards = device.substr(colon + 1);
  require(
      std::ranges::count(cards, ',') + 1 == ranks, "--device {}: expected {} after ':'", device,
      ranks == 1 ? "the number of one card" : fmt::format("a card for each of {} ranks", ranks));
  for (int i = 0; i < rank; ++i) cards.remove_prefix(cards.find(',') + 1);
  return fmt::format("{}:{}", device.substr(0, colon), cards.substr(0, cards.find(',')));
}

std::unique_ptr<Peers> join_devices(Device& device, Links& links, RankRun stage,
                                    [[maybe_unused]] const std::vector<std::string>& skipped) {
#if defined(KEEL_GPU)
  if (!device.is_host()) {
    if (auto peers = gpu::join_cards(static_cast<gpu::Gpu&>(device), links, stage, skipped))
      return peers;
    if (links.place().rank == 0)
      log::warning("the ranks' rows pass through their hosts, with no graphs, which is slow");
  }
#endif
  return linked_peers(links, stage, device);
}

std::unique_ptr<ops::Backend> open_backend(std::string_view device, ThreadPool& pool) {
  if (device == "auto" && !built_vendor().empty()) {
    try {
      return open_card(0, pool);
    } catch (const Error& error) {
      log::warning("running on the CPU: {}", error.what());
    }
  }
  if (device == "auto" || device == "cpu") return cpu::make_backend(pool);

  const std::size_t colon = device.find(':');
  const std::string_view vendor = device.substr(0, colon);
  require(vendor == "cuda" || vendor == "hip", "--device {}: expected auto, cpu, cuda or hip",
          device);
  require(vendor == built_vendor(),
          "--device {}: this build has no {} backend; `make {}` builds one", device, vendor,
          vendor);
  const int index = card_index(device, colon);
  try {
    return open_card(index, pool);
  } catch (const Error& error) {
    fail("--device {}: {}", device, error.what());
  }
}

}  // namespace keel
