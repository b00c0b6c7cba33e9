#pragma once

#include <vector>

#include "backends/gpu/gpu.h"
#include "runtime/peers.h"

namespace keel::gpu {

// A window is memory that one rank reads and the others write, with a box in it for each. One
// kernel writes a rank's values into its partners' windows, and waits for theirs in its own. It
// keeps all its state on the card, so a graph can replay it, and it waits for as long as it takes.
class Windows final : public Peers {
 public:
  static std::size_t bytes(int ranks);

  // By rank, as this card reaches them.
  Windows(Gpu& gpu, int rank, RankRun stage, std::vector<Buffer> windows, std::string where);

  // Every rank calls this first. It waits for no write, so it ends even if they are lost.
  bool check_and_empty(Links& links);

  std::string describe() const override { return "windows in " + where_; }
  bool suit_graphs() const override { return true; }

  void clear(Values values) override;
  void send(Values values, RankRun to) override { meet(values, to, Role::sends); }
  void receive(Values values, int from) override { meet(values, {from, 1}, Role::receives); }
  void sum(Values values) override { meet(values, stage_, Role::sums); }
  void gather(Values values, std::span<const std::size_t> sizes) override;

  enum class Role { sends, receives, sums };

 private:
  void meet(Values values, RankRun partners, Role role);

  Gpu& gpu_;
  int rank_;
  RankRun stage_;
  std::vector<Buffer> windows_;
  std::string where_;
  Buffer turns_;
};

// As Peers::clear(), but unlike a fill, it lets the next kernel start early.
void clear_values(Gpu& gpu, Peers::Values values);
// As LinkedSum::add.
void add_in_order(Gpu& gpu, Peers::Values own, int own_place, const float* parts, int places);

}  // namespace keel::gpu
