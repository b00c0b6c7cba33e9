#include "backends/gpu/ranks/join.h"

#include "backends/gpu/ranks/agreement.h"
#include "backends/gpu/ranks/nccl.h"
#include "backends/gpu/ranks/sharing.h"
#include "backends/gpu/ranks/windows.h"
#include "base/log.h"
#include "base/units.h"

namespace keel::gpu {
namespace {

// Windows have the least delay. The library has the most bandwidth, and sends fewer bytes.
class BySize final : public Peers {
 public:
  BySize(std::unique_ptr<Peers> small, std::unique_ptr<Peers> large, std::size_t most_small)
      : small_(std::move(small)), large_(std::move(large)), most_small_(most_small) {}

  std::string describe() const override {
    return fmt::format("{} up to {}, and {} beyond", small_->describe(),
                       format_bytes(sizeof(float) * most_small_), large_->describe());
  }
  bool suit_graphs() const override { return true; }

  void clear(Values values) override { small_->clear(values); }
  void send(Values values, RankRun to) override { way_of(values).send(values, to); }
  void receive(Values values, int from) override { way_of(values).receive(values, from); }
  void sum(Values values) override { way_of(values).sum(values); }
  void gather(Values values, std::span<const std::size_t> sizes) override {
    way_of(values).gather(values, sizes);
  }

 private:
  Peers& way_of(Values values) const { return values.size() <= most_small_ ? *small_ : *large_; }

  std::unique_ptr<Peers> small_;
  std::unique_ptr<Peers> large_;
  std::size_t most_small_;
};

std::unique_ptr<Peers> open_windows(Gpu& gpu, Links& links, RankRun stage, bool on_cards) {
  const Links::Place place = links.place();
  require(place.local_ranks == place.ranks, "the ranks are on several hosts");
  const std::size_t bytes = Windows::bytes(place.ranks);
  SharedMemory own;
  on_all_or_none(links,
                 [&] { own = (on_cards ? share_card_memory : share_host_memory)(gpu, bytes); });
  const std::vector names = gather_all(links, own.name);
  std::vector<Buffer> all(place.ranks);
  all[place.rank] = std::move(own.memory);
  on_all_or_none(links, [&] {
    for (int rank = 0; rank < place.ranks; ++rank) {
      if (rank != place.rank)
        all[rank] = (on_cards ? open_card_memory : open_host_memory)(gpu, names[rank], bytes);
    }
  });
  auto windows = std::make_unique<Windows>(gpu, place.rank, stage, std::move(all),
                                           on_cards ? "card memory" : "host memory");
  require(windows->check_and_empty(links), "writes to another rank's window do not arrive");
  return windows;
}

// Times passing values round all the ranks and summing them, as a graph would.
class Trial {
 public:
  static constexpr std::size_t kMostValues = std::size_t{4} << 20;

  Trial(Gpu& gpu, Links& links, RankRun stage)
      : gpu_(gpu),
        links_(links),
        stage_(stage),
        memory_(gpu.allocate(sizeof(float) * kMostValues)) {
    clear_values(gpu, values(kMostValues));
  }

  // NCCL connects two ranks when they first exchange so much, and takes memory for it.
  void warm(Peers& peers) {
    work(peers, kMostValues);
    gpu_.synchronize();
  }

  // The slowest rank's, so all get one figure.
  double seconds(Peers& peers, std::size_t count) {
    const std::unique_ptr<Graph> graph = gpu_.capture([&] {
      for (int i = 0; i < 4; ++i) work(peers, count);
    });
    graph->launch();
    return std::ranges::max(gather_all(links_, gpu_.time([&] { graph->launch(); })));
  }

 private:
  Peers::Values values(std::size_t count) const {
    return {reinterpret_cast<float*>(memory_.get()), count};
  }

  void work(Peers& peers, std::size_t count) {
    if (stage_.count > 1) return peers.sum(values(count));
    const auto [rank, ranks, local_rank, local_ranks] = links_.place();
    if (rank > 0) peers.receive(values(count), rank - 1);
    peers.send(values(count), {(rank + 1) % ranks, 1});
    if (rank == 0) peers.receive(values(count), ranks - 1);
  }

  Gpu& gpu_;
  Links& links_;
  RankRun stage_;
  Buffer memory_;
};

}  // namespace

std::unique_ptr<Peers> join_cards(Gpu& gpu, Links& links, RankRun stage,
                                  const std::vector<std::string>& skipped) {
  const auto attempt = [&](const std::string& name, const auto& open) -> std::unique_ptr<Peers> {
    try {
      on_all_or_none(links, [&] { require(std::ranges::count(skipped, name) == 0, "on request"); });
      return open();
    } catch (const RankLost&) {
      throw;
    } catch (const Error& error) {
      log::info("the ranks do without {}: {}", name, error.what());
      return nullptr;
    }
  };
  auto windows = attempt("card_windows", [&] { return open_windows(gpu, links, stage, true); });
  if (!windows)
    windows = attempt("host_windows", [&] { return open_windows(gpu, links, stage, false); });
  auto library = attempt("nccl", [&] { return nccl_peers(gpu, links, stage); });
  if (!library) return windows;
  Trial trial(gpu, links, stage);
  trial.warm(*library);
  if (!windows) return library;
  std::size_t most_small = 0;
  for (std::size_t count = 4096; count <= Trial::kMostValues; count *= 2) {
    const double own = trial.seconds(*windows, count);
    if (own > trial.seconds(*library, count)) break;
    most_small = count;
  }
  return std::make_unique<BySize>(std::move(windows), std::move(library), most_small);
}

}  // namespace keel::gpu
