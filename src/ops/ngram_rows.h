#pragma once

#include "ops/keep.h"

namespace keel::ops {

// Hashes the n-grams that end at each row into rows of a table, with `heads` for each length from 2
// to `longest`. Tokens before the start, or before the token `end`, count as that.
struct NgramRows : ByRows<NgramRows> {
  static constexpr std::string_view kName = "ngram_rows";

  struct Spec {
    int longest = 0;
    int heads = 0;
    Token end = 0;

    KEEL_HOST_DEVICE int all_heads() const { return (longest - 1) * heads; }
  };

  struct Args {
    Batch batch;
    RecentRows tokens;
    // A multiplier for each distance back, then each head's modulus, then each head's first row.
    const std::int64_t* constants;
    std::int32_t* table_rows;  // all_heads() for each row; 0 for a padding row

    int rows() const { return batch.rows; }
  };

  KEEL_HOST_DEVICE static std::int32_t row_of(const Spec& spec, const Args& args, int row,
                                              int head) {
    if (args.batch.row_segments[row] == kPaddingRow) return 0;
    const Segment& segment = args.batch.segments[args.batch.row_segments[row]];
    std::uint64_t hash = 0;
    bool has_ended = false;
    for (int back = 0; back < 2 + head / spec.heads; ++back) {
      const int position = args.batch.positions[row] - back;
      const Token token = has_ended || position < 0
                              ? spec.end
                              : *reinterpret_cast<const Token*>(args.tokens.at(segment, position));
      has_ended = back > 0 && token == spec.end;
      hash ^= static_cast<std::uint64_t>(token) * args.constants[back];
    }
    const std::int64_t modulus = args.constants[spec.longest + head];
    const std::int64_t rest = static_cast<std::int64_t>(hash) % modulus;
    return static_cast<std::int32_t>(args.constants[spec.longest + spec.all_heads() + head] +
                                     (rest < 0 ? rest + modulus : rest));
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
