#pragma once

#include <string>

#include "ops/kv_cache.h"

namespace keel::ops {

enum class AttentionKind {
  causal,    // own positions up to the row's
  windowed,  // the last `window` of those
  full,      // all own positions, later ones too
  cross,     // all of the encoder's positions
};

struct KeyRange {
  int first;
  int end;
};

// Softmax attention over paged keys and values, which it reads from the cache alone, those of
// this step included. Padding rows get any output.
struct Attention {
  static constexpr std::string_view kName = "attention";

  struct Spec {
    AttentionKind kind = AttentionKind::causal;
    HeadShape heads;
    float scale = 1;
    int window = 0;
    DType served = DType::f32;  // a kernel may round softmax weights to it
    bool gated = false;         // each output is multiplied by the sigmoid of its gate
    int first_key = 0;          // causal only: no row sees, or stands at, an earlier position

    KEEL_HOST_DEVICE PageList pages_of(const Segment& segment) const {
      return kind == AttentionKind::cross ? segment.encoder : segment.own;
    }

    KEEL_HOST_DEVICE KeyRange keys_of(const PageList& list, int position) const {
      if (kind == AttentionKind::full || kind == AttentionKind::cross) return {0, list.tokens};
      const bool slid = kind == AttentionKind::windowed && position >= window;
      return {slid ? position + 1 - window : first_key, position + 1};
    }
  };

  struct Args {
    Batch batch;
    Matrix queries;  // these two have a row for each of the batch's, in the activation type
    Matrix output;
    KvPages cache;
    // Rows before this one are left alone. It is 0 or batch.decode_rows.
    int first_row = 0;
    Matrix gates;  // as the queries, if gated
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  static int rows_in(const Args& args, Lane lane) { return args.batch.rows_in(lane); }
  static Args only(const Args& args, Lane lane) { return keep_lane(args, lane); }
};

}  // namespace keel::ops
