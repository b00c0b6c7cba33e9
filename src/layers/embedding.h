#pragma once

#include <cstdint>

#include "layers/loader.h"
#include "ops/embed.h"

namespace keel::layers {

// A table with a row for each token or position.
class Embedding {
 public:
  enum class Mode { replace, add };

  Embedding(Loader& load, const Weight& table, Mode mode = Mode::replace)
      : table_(&table), op_(load.select<ops::Embed>({table.shape, mode == Mode::add})) {}

  void operator()(const std::int32_t* ids, Matrix output) const {
    op_({table_->data, ids, output});
  }

 private:
  const Weight* table_;
  ops::Planned<ops::Embed> op_;
};

}  // namespace keel::layers
