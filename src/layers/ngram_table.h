#pragma once

#include <string>

#include "checkpoint/mapped_table.h"
#include "layers/kept_rows.h"
#include "ops/ngram_rows.h"

namespace keel::layers {

// Embeds the n-grams that end at each row. The device hashes them, and the host looks them up.
class NgramTable {
 public:
  struct Spec {
    std::string prefix;  // of its tensors' names
    ops::NgramRows::Spec ngrams;
    int columns = 0;  // of all heads together
    // The hash's constants follow from these, if they are not stored.
    int vocabulary = 0;
    int least_rows = 0;  // of a head
    int seed = 0;
    int earlier_tables = 0;
  };

  NgramTable(Loader& load, const Spec& spec);

  // In the activation type. The caller then keeps the tokens().
  Matrix operator()(const Step& step) const;
  ops::RecentRows tokens(const Step& step) const;

 private:
  NgramTable(Loader& load, const Spec& spec, const std::vector<std::int64_t>& constants);

  void look_up(int row) const;

  Device* device_;
  ThreadPool* threads_;
  ops::Planned<ops::NgramRows> hash_;
  Vector constants_;
  MappedTable table_;
  Ring tokens_;
  Matrix numbers_;
  Matrix staged_numbers_;
  Matrix embedded_;
  Matrix staged_;
};

}  // namespace keel::layers
