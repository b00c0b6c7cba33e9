#include "runtime/peers.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace keel {
namespace {

using Values = Peers::Values;

// Sends outgoing(place) to each other rank of the stage, and receives its incoming(place).
template <class Outgoing, class Incoming>
void trade(Links& links, RankRun stage, const Outgoing& outgoing, const Incoming& incoming) {
  std::vector<Links::Send> sends;
  std::vector<Links::Receive> receives;
  for (int place = 0; place < stage.count; ++place) {
    if (stage.first + place == links.place().rank) continue;
    sends.push_back({stage.first + place, std::as_bytes(outgoing(place))});
    receives.push_back({stage.first + place, std::as_writable_bytes(incoming(place))});
  }
  links.exchange(sends, receives);
}

class LinkedPeers final : public Peers {
 public:
  LinkedPeers(Links& links, RankRun stage, Device& device)
      : links_(links), stage_(stage), device_(device) {}

  std::string describe() const override { return "the host's links"; }
  bool suit_graphs() const override { return false; }

  void clear(Values values) override {
    device_.fill(values.data(), std::byte{0}, values.size_bytes());
  }

  void send(Values values, RankRun to) override {
    send_over(links_, fetch(values, /*is_read=*/true), to);
  }

  void receive(Values values, int from) override {
    const Values on_host = fetch(values, /*is_read=*/false);
    receive_over(links_, on_host, from);
    store(values, on_host);
  }

  void sum(Values values) override {
    constexpr std::size_t kMostAtOnce = 8192;
    const Values on_host = fetch(values, /*is_read=*/true);
    const bool at_once = values.size() <= kMostAtOnce;
    parts_.resize(at_once ? values.size() * stage_.count : values.size() + stage_.count);
    const auto add = [this](Values own, int own_place, const float*) {
      const auto part = [&](int place) {
        return Values(parts_).subspan(place * own.size(), own.size());
      };
      std::ranges::copy(own, part(own_place).begin());
      std::ranges::copy(part(0), own.begin());
      for (int place = 1; place < stage_.count; ++place)
        std::ranges::transform(own, part(place), own.begin(), std::plus());
    };
    sum_over(links_, stage_, on_host, {at_once, parts_, add});
    store(values, on_host);
  }

  void gather(Values values, std::span<const std::size_t> sizes) override {
    const Values on_host = fetch(values, /*is_read=*/true);
    gather_over(links_, on_host, sizes);
    store(values, on_host);
  }

 private:
  Values fetch(Values values, bool is_read) {
    if (device_.is_host()) return values;
    if (values.size() > staged_values_) {
      device_.synchronize();
      staging_ = device_.allocate_staging(values.size_bytes());
      staged_values_ = values.size();
    }
    if (is_read) device_.download(staging_.get(), values.data(), values.size_bytes());
    device_.synchronize();
    return {reinterpret_cast<float*>(staging_.get()), values.size()};
  }

  void store(Values values, Values on_host) {
    if (!device_.is_host()) device_.upload(values.data(), on_host.data(), values.size_bytes());
  }

  Links& links_;
  RankRun stage_;
  Device& device_;
  Buffer staging_;
  std::size_t staged_values_ = 0;
  std::vector<float> parts_;
};

}  // namespace

std::unique_ptr<Peers> linked_peers(Links& links, RankRun stage, Device& device) {
  return std::make_unique<LinkedPeers>(links, stage, device);
}

void send_over(Links& links, Values values, RankRun to) {
  std::vector<Links::Send> sends(to.count);
  for (int i = 0; i < to.count; ++i) sends[i] = {to.first + i, std::as_bytes(values)};
  links.exchange(sends, {});
}

void receive_over(Links& links, Values values, int from) {
  links.exchange({}, {{{from, std::as_writable_bytes(values)}}});
}

void gather_over(Links& links, Values values, std::span<const std::size_t> sizes) {
  const auto part = [&](int rank) {
    return values.subspan(std::reduce(sizes.begin(), sizes.begin() + rank), sizes[rank]);
  };
  trade(links, {0, links.place().ranks}, [&](int) { return part(links.place().rank); }, part);
}

void sum_over(Links& links, RankRun stage, Values values, const LinkedSum& how) {
  const auto slice = [&](std::size_t place) {
    const auto start = [&](std::size_t at) { return values.size() * at / stage.count; };
    return how.at_once ? values : values.subspan(start(place), start(place + 1) - start(place));
  };
  const int own_place = links.place().rank - stage.first;
  const Values own = slice(own_place);
  trade(links, stage, slice,
        [&](std::size_t place) { return how.parts.subspan(place * own.size(), own.size()); });
  how.add(own, own_place, how.parts.data());
  if (!how.at_once) trade(links, stage, [&](int) { return own; }, slice);
}

}  // namespace keel
