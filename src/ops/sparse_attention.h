#pragma once

#include "ops/keep.h"
#include "ops/key_rows.h"

namespace keel::ops {

// Softmax attention over some of a row's complete blocks: the `top` that PickBlocks chose, or all.
//   With no window, it reads those blocks' tokens, and the tokens after the last complete block.
//   With one, it reads the tokens in that, and the blocks' summaries. A key is then its own value.
// Padding rows get any output.
struct SparseAttention {
  static constexpr std::string_view kName = "sparse_attention";
  static constexpr int kAll = 0x7fffffff;

  struct Spec {
    int query_heads = 0;
    int kv_heads = 0;
    KeyFormat key;  // of an even size
    Blocks blocks;
    int top = 0;
    int window = 0;
    float scale = 1;
    DType served = DType::f32;  // a kernel may round keys and softmax weights to it
    // Each query head is followed by a gate, whose sigmoid multiplies the output.
    bool gated = false;
    bool has_sinks = false;  // each head has one more score, with no value
    int unturned_pairs = 0;  // the output is turned back, as a Rotation at the end

    KEEL_HOST_DEVICE int query_stride() const { return gated ? 2 * key.size : key.size; }
    KEEL_HOST_DEVICE int group() const { return query_heads / kv_heads; }
  };

  struct Args {
    Batch batch;
    Matrix queries;  // these two are in the activation type
    Matrix output;
    PagedRows keys;  // or the summaries
    PagedRows values;
    RecentRows window;
    const std::int32_t* picks;
    const float* sinks;
    Matrix angles;
    // Rows before this one are left alone. It is 0 or batch.decode_rows.
    int first_row = 0;
  };

  // What one row that is no padding reads of one key head, in a fixed order.
  class Reads {
   public:
    struct Entry {
      const std::byte* key;
      const std::byte* value;
    };

    KEEL_HOST_DEVICE Reads(const Spec& spec, const Args& args, int row, int kv_head)
        : spec_(spec),
          args_(args),
          segment_(args.batch.segments[args.batch.row_segments[row]]),
          position_(args.batch.positions[row]),
          complete_(spec.blocks.complete_at(position_)),
          picks_(complete_ > spec.top ? args.picks + std::ptrdiff_t{row} * spec.top : nullptr),
          offset_(kv_head * spec.key.bytes()) {
      const int blocks = complete_ > spec.top ? spec.top : complete_;
      const int seen = position_ < spec.window ? position_ + 1 : spec.window;
      in_blocks_ = spec.window > 0 ? blocks : blocks * spec.blocks.ratio;
      count_ =
          in_blocks_ + (spec.window > 0 ? seen : position_ + 1 - spec.blocks.start_of(complete_));
    }

    KEEL_HOST_DEVICE int count() const { return count_; }

    KEEL_HOST_DEVICE Entry operator[](int i) const {
      int at = position_ + 1 - count_ + i;
      if (spec_.window > 0) {
        const std::byte* row = i < in_blocks_ ? args_.keys.at(args_.batch, segment_, block(i))
                                              : args_.window.at(segment_, at);
        return {row + offset_, row + offset_};
      }
      const int ratio = spec_.blocks.ratio;
      if (i < in_blocks_) at = spec_.blocks.start_of(block(i / ratio)) + i % ratio;
      return {args_.keys.at(args_.batch, segment_, at) + offset_,
              args_.values.at(args_.batch, segment_, at) + offset_};
    }

   private:
    KEEL_HOST_DEVICE int block(int i) const { return picks_ != nullptr ? picks_[i] : i; }

    const Spec& spec_;
    const Args& args_;
    Segment segment_;
    int position_;
    int complete_;
    const std::int32_t* picks_;
    int offset_;
    int in_blocks_ = 0;
    int count_ = 0;
  };

  // For the host. `sums` are of exp(score - largest) * value, and `total` is of those weights.
  static void finish(const Spec& spec, const Args& args, int row, int head, float largest,
                     double total, const float* sums);

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  static int rows_in(const Args& args, Lane lane) { return args.batch.rows_in(lane); }
  static Args only(const Args& args, Lane lane) { return keep_lane(args, lane); }
};

}  // namespace keel::ops
