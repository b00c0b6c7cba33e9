#pragma once

#include <span>
#include <string>
#include <vector>

#include "layers/loader.h"
#include "ops/kv_cache.h"
#include "state/step.h"

namespace keel::layers {

// As many of a batch's rows as one op may take. It may begin and end within a sequence.
struct Slab {
  int first;
  Step step;

  Matrix of(const Matrix& whole) const { return whole.slice_rows(first, step.batch.rows); }
};

// Slabs that only count rows, which is enough for every op but attention and its cache write.
std::vector<Slab> cut_slabs(int rows, int max_rows);

// `from` is the device's until it has been waited for.
template <class T>
T* upload(Device& device, T* to, const std::vector<T>& from) {
  device.upload(to, from.data(), from.size() * sizeof(T));
  return to;
}

// Describes rows of prompts to the device, in slabs.
class SlabPort {
 public:
  struct Spec {
    std::string name;
    int max_tokens = 0;
    int max_runs = 1;
    int max_pages = 0;
  };

  // Neighbouring rows of one sequence.
  struct Run {
    Range positions;
    ops::PageList sequence;
  };

  SlabPort(Loader& load, const Spec& spec);

  // These two wait for the device, and replace the last slabs. In the second, the sequences are
  // whole, and their pages follow one another.
  std::vector<Slab> send(std::span<const Run> runs, const std::vector<PageId>& pages) const;
  std::vector<Slab> send(std::span<const int> lengths) const;

 private:
  Device& device_;
  Spec spec_;
  int max_rows_;
  std::int32_t* positions_;
  std::int32_t* row_segments_;
  ops::Segment* segments_;
  PageId* pages_;
};

// Whole sequences on the device, one after another. Matrices have a row for each token.
struct FlatBatch {
  std::vector<Slab> slabs;
  Matrix residual;
  ops::KvPages cache;  // every layer's in turn
  Matrix spare;

  // Activations, all in the same memory, since each ends before the next begins.
  Matrix activations(int columns) const {
    return {spare.data, spare.dtype, spare.rows, columns, columns};
  }
};

// The device memory that an encoder works in, planned for its largest batch.
class FlatBatchMemory {
 public:
  struct Spec {
    std::string name;
    int max_tokens = 0;  // of all sequences together
    int max_sequences = 1;
    int hidden = 0;
    int widest_activations = 0;
    ops::HeadShape heads;

    int max_pages() const { return max_tokens / ops::kPageTokens + max_sequences; }
  };

  FlatBatchMemory(Loader& load, const Spec& spec);

  // Gives each sequence its rows and pages. Waits for that, and for all uploads before it.
  FlatBatch stage(std::span<const int> lengths) const;

 private:
  int hidden_;
  SlabPort port_;
  float* residual_;
  Matrix spare_;
  ops::KvPages cache_;
};

}  // namespace keel::layers
