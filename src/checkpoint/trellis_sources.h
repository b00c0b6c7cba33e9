#pragma once

#include <vector>

#include "tensor/trellis.h"
#include "tensor/weight_source.h"

// What sources.h is to other weights.
namespace keel {

// Block i of the result's rows is the source's block rows[i], and likewise for columns.
TrellisSource pick_blocks(const TrellisSource& source, std::vector<int> rows,
                          std::vector<int> columns);

// The plain fp32 weight that it stands for. Each read decodes whole bands.
WeightSource reconstruct(TrellisSource source, int rows, int columns);

}  // namespace keel
