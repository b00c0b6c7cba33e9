#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace keel {

inline constexpr int kMostRanks = 16;

// Another rank's process has ended.
class RankLost : public Error {
 public:
  explicit RankLost(int rank) : Error(fmt::format("rank {} has ended", rank)) {}
};

// How one of a model's processes, which are its ranks, reaches the others. It only moves bytes, for
// one thread at a time. Those that this file makes reach only host memory.
class Links {
 public:
  struct Send {
    int to;
    std::span<const std::byte> bytes;
  };

  struct Receive {
    int from;
    std::span<std::byte> bytes;
  };

  struct Place {
    int rank = 0;
    int ranks = 1;
    int local_rank = 0;  // these two count only this host's
    int local_ranks = 1;
  };

  virtual ~Links() = default;

  virtual Place place() const = 0;

  // Does all of them at once, with at most one of each kind for a rank, whose sizes must agree. It
  // waits however long a rank is late.
  virtual void exchange(std::span<const Send> sends, std::span<const Receive> receives) = 0;

  // For rank 0. Until stop_watching(), `on_lost` may be called once from another thread.
  virtual void watch(const std::function<void(const std::string& reason)>& /*on_lost*/) {}
  virtual void stop_watching() {}
  // Every rank calls this once they have agreed to end.
  virtual void close() {}
};

// Every rank calls this, and gets each one's value.
template <class T>
std::vector<T> gather_all(Links& links, const T& own) {
  std::vector<T> all(links.place().ranks, own);
  std::vector<Links::Send> sends;
  std::vector<Links::Receive> receives;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (rank == links.place().rank) continue;
    sends.push_back({rank, std::as_bytes(std::span(&own, 1))});
    receives.push_back({rank, std::as_writable_bytes(std::span(&all[rank], 1))});
  }
  links.exchange(sends, receives);
  return all;
}

// Starts the other ranks as copies of this process, which must have only one thread, and returns in
// each. They are joined by sockets, ignore the signals that ask a server to stop, and end with rank
// 0.
std::unique_ptr<Links> fork_ranks(int ranks);

// Null unless Open MPI's mpirun started this process, which then ends all ranks if one dies.
std::unique_ptr<Links> join_mpi_ranks();

}  // namespace keel
