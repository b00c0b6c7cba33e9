#pragma once

#include <string>

#include "ops/kv_cache.h"
#include "ops/norm.h"

namespace keel::ops {

// Readies a step's heads for attention: norms and rotates each query and key head, leaves the
// queries in place, and stores keys and values in the sequence's own pages. Padding rows store
// nothing.
struct CacheWrite {
  static constexpr std::string_view kName = "cache_write";

  struct Spec {
    HeadShape heads;
    NormSpec head_norm;  // none or rms
    // Value i of a head turns with value i + rope_pairs; those from 2 * rope_pairs stay as they
    // are.
    int rope_pairs = 0;
  };

  struct Args {
    Batch batch;
    Matrix qkv;     // query, key and value heads side by side; only the queries are defined after
    Matrix angles;  // from RopeAngles
    const float* query_gain;
    const float* key_gain;
    KvPages cache;
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
