// The library is opened only for several ranks, so no build or package needs it.

#include "backends/gpu/ranks/nccl.h"

#include <dlfcn.h>

#include <optional>

#include "backends/gpu/ranks/agreement.h"
#include "backends/gpu/ranks/windows.h"

namespace keel::gpu {
namespace {

const char* library_name() { return std::string_view(vendor()) == "hip" ? "RCCL" : "NCCL"; }

// Links between device memories. An exchange is only queued.
class NcclLinks final : public Links {
 public:
  struct Id {
    char bytes[128];
  };

  NcclLinks(Gpu& gpu, const Place& place) : gpu_(gpu), place_(place) {}

  // The communicator is left to the end of the process: to destroy it waits for every rank.
  void join(const Id& id) {
    gpu_.stream();
    check(find<int(void**, int, Id, int)>("ncclCommInitRank")(&communicator_, place_.ranks, id,
                                                              place_.rank));
  }

  Id make_id() const {
    Id id{};
    check(find<int(Id*)>("ncclGetUniqueId")(&id));
    return id;
  }

  Place place() const override { return place_; }

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override {
    constexpr int kBytes = 0;
    void* stream = gpu_.stream();
    check(start_group_());
    for (const auto& [to, bytes] : sends)
      check(send_(bytes.data(), bytes.size(), kBytes, to, communicator_, stream));
    for (const auto& [from, bytes] : receives)
      check(receive_(bytes.data(), bytes.size(), kBytes, from, communicator_, stream));
    check(end_group_());
  }

 private:
  using Move = int(const void*, std::size_t, int, int, void*, void*);

  static void* open_library() {
    const bool is_amd = std::string_view(vendor()) == "hip";
    void* library = dlopen(is_amd ? "librccl.so.1" : "libnccl.so.2", RTLD_NOW);
    if (library == nullptr && is_amd) library = dlopen("/opt/rocm/lib/librccl.so.1", RTLD_NOW);
    if (library == nullptr) fail("{}", dlerror());
    return library;
  }

  template <class T>
  T* find(const char* name) const {
    void* found = dlsym(library_, name);
    require(found != nullptr, "{} has no {}", library_name(), name);
    return reinterpret_cast<T*>(found);
  }

  void check(int status) const {
    if (status == 0) return;
    fail("{} failed: {}", library_name(), find<const char*(int)>("ncclGetErrorString")(status));
  }

  Gpu& gpu_;
  Place place_;
  void* library_ = open_library();
  Move* send_ = find<Move>("ncclSend");
  Move* receive_ = find<Move>("ncclRecv");
  int (*start_group_)() = find<int()>("ncclGroupStart");
  int (*end_group_)() = find<int()>("ncclGroupEnd");
  void* communicator_ = nullptr;
};

class NcclPeers final : public Peers {
 public:
  NcclPeers(Gpu& gpu, const Links::Place& place, RankRun stage)
      : gpu_(gpu),
        stage_(stage),
        links_(gpu, place),
        parts_(gpu.allocate(sizeof(float) * (kMostValues + kMostRanks))) {}

  NcclLinks& links() { return links_; }

  std::string describe() const override { return library_name(); }
  bool suit_graphs() const override { return true; }

  void clear(Values values) override { clear_values(gpu_, values); }
  void send(Values values, RankRun to) override { send_over(links_, values, to); }
  void receive(Values values, int from) override { receive_over(links_, values, from); }

  void gather(Values values, std::span<const std::size_t> sizes) override {
    gather_over(links_, values, sizes);
  }

  void sum(Values values) override {
    const Values parts(reinterpret_cast<float*>(parts_.get()), kMostValues + kMostRanks);
    const auto add = [this](Values own, int own_place, const float* others) {
      add_in_order(gpu_, own, own_place, others, stage_.count);
    };
    // Two ranks move the same bytes either way.
    const bool at_once = stage_.count == 2 || values.size() <= kMostValues / 64;
    const std::size_t most = at_once ? kMostValues / stage_.count : kMostValues;
    for (std::size_t first = 0; first < values.size(); first += most) {
      sum_over(links_, stage_, values.subspan(first, std::min(most, values.size() - first)),
               {at_once, parts, add});
    }
  }

 private:
  static constexpr std::size_t kMostValues = std::size_t{8} << 20;

  Gpu& gpu_;
  RankRun stage_;
  NcclLinks links_;
  Buffer parts_;
};

}  // namespace

std::unique_ptr<Peers> nccl_peers(Gpu& gpu, Links& links, RankRun stage) {
  std::unique_ptr<NcclPeers> peers;
  NcclLinks::Id id{};
  on_all_or_none(links, [&] {
    peers = std::make_unique<NcclPeers>(gpu, links.place(), stage);
    if (links.place().rank == 0) id = peers->links().make_id();
  });
  id = gather_all(links, id)[0];
  on_all_or_none(links, [&] { peers->links().join(id); });
  return peers;
}

}  // namespace keel::gpu
