#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "runtime/device.h"
#include "runtime/links.h"

namespace keel {

// Consecutive ranks.
struct RankRun {
  int first = 0;
  int count = 0;
};

// How values pass between the ranks' devices. Every call is work in the device's queue.
class Peers {
 public:
  using Values = std::span<float>;  // in device memory

  virtual ~Peers() = default;

  // For the log.
  virtual std::string describe() const = 0;
  // Otherwise calls wait for the device.
  virtual bool suit_graphs() const = 0;

  virtual void clear(Values values) = 0;
  virtual void send(Values values, RankRun to) = 0;
  virtual void receive(Values values, int from) = 0;
  // Each rank of the stage ends up with the sum of all of theirs, in the order of the ranks. So a
  // value's bits depend neither on the number of values nor on the way that they take.
  virtual void sum(Values values) = 0;

  // The values are a part for each of all ranks, of these sizes. Each rank gets the others' parts.
  // Any bits pass, but a NaN may become another.
  virtual void gather(Values values, std::span<const std::size_t> sizes) = 0;
};

// Through host memory and the links, which works for any device.
std::unique_ptr<Peers> linked_peers(Links& links, RankRun stage, Device& device);

// The same four calls over any links, on memory that those can reach.
void send_over(Links& links, Peers::Values values, RankRun to);
void receive_over(Links& links, Peers::Values values, int from);
void gather_over(Links& links, Peers::Values values, std::span<const std::size_t> sizes);

struct LinkedSum {
  // Every rank sums everything, in one exchange. Otherwise each sums a slice, in two.
  bool at_once;
  // Room for the values once for each rank, or in slices for them and a value for each rank.
  Peers::Values parts;
  // Gets the parts end to end, with a gap where the rank's own belongs, and leaves the sum in that.
  FunctionRef<void(Peers::Values own, int own_place, const float* parts)> add;
};

void sum_over(Links& links, RankRun stage, Peers::Values values, const LinkedSum& how);

}  // namespace keel
