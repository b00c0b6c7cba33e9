#pragma once

#include <memory>

#include "base/ids.h"
#include "runtime/peers.h"
#include "tensor/matrix.h"

namespace keel {

// How a model is divided. A stage has some of the layers, and each of its ranks a share of every
// one of those. Ranks are numbered through a stage first.
struct RankLayout {
  int shares = 1;
  int stages = 1;
  bool whole_experts = false;  // a share is some of the experts, and not a part of each
  int sequence_shares = 1;     // or else each rank has all layers, for some of a sequence's rows

  int ranks() const { return shares * stages * sequence_shares; }
  RankRun stage_of(int rank) const { return {rank / shares * shares, shares}; }
  bool operator==(const RankLayout&) const = default;
};

// What ranks do together to rows of the residual stream, which are fp32 with no gap between them.
class Collectives {
 public:
  Collectives(int rank, const RankLayout& layout, std::unique_ptr<Peers> peers)
      : rank_(rank), layout_(layout), peers_(std::move(peers)) {}

  const Peers& peers() const { return *peers_; }
  const RankLayout& layout() const { return layout_; }
  int rank() const { return rank_; }
  int share() const { return rank_ % layout_.shares; }
  int stage() const { return rank_ / layout_.shares; }
  // Rank 0 has all that is not a layer.
  bool leads() const { return rank_ == 0; }

  // Gives every rank those of rank 0, which may have been drawn on its device.
  void share_tokens(Token* tokens, int count);
  // Brings the rows from the stage before, or from rank 0.
  void enter_stage(Matrix rows);
  // Hands them on. Rank 0 ends up with the last stage's.
  void leave_stage(Matrix rows);

  // `add` adds this rank's part to the rows. All of the stage then have the rows plus every part,
  // summed in the order of the ranks, so a value's bits do not depend on the number of rows.
  void add_parts(Matrix rows, FunctionRef<void()> add);

  void gather(Peers::Values values, std::span<const std::size_t> sizes) {
    peers_->gather(values, sizes);
  }

 private:
  int rank_;
  RankLayout layout_;
  std::unique_ptr<Peers> peers_;
};

}  // namespace keel
