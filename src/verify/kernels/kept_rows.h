#pragma once

#include "ops/keep.h"
#include "ops/key_rows.h"
#include "verify/kernels/step.h"

// State that every backend lays out alike, so that a check can make it up and read it.
namespace keel::verify {

// One sequence is near its start, and the other far on. Their prompt rows cross a page.
ops::Batch batch_far_and_near(Workspace& space, ops::Lane lane);

// Rows of `heads` each, whose values lie within +-1. With `whole`, they are -1, 0 or 1.
ops::PagedRows random_pages(Workspace& space, const ops::KeyFormat& format, int heads,
                            ops::Blocks blocks = {}, bool whole = false);
// Every value of such pages, with one head to a row.
std::vector<float> values_in(Workspace& space, const ops::PagedRows& rows,
                             const ops::KeyFormat& format);

// Of one head each.
ops::RecentRows random_recent_keys(Workspace& space, const ops::KeyFormat& format, int rows,
                                   int ring);
ops::RecentRows random_recent_rows(Workspace& space, DType dtype, int rows, int columns, int ring);

}  // namespace keel::verify
