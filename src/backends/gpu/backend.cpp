#include "backends/gpu/backend.h"

#include <algorithm>

#include "backends/gpu/amd/kernels.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/portable/signals.h"
#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/weight_layout.h"
#include "base/thread_pool.h"
#include "base/units.h"

namespace keel::gpu {
namespace {

// Weights travel in slices of about this size: one is read while the one before is on the bus.
constexpr std::size_t kSliceBytes = 32 * kMiB;

class GpuBackend final : public ops::Backend {
 public:
  GpuBackend(std::unique_ptr<Gpu> gpu, ThreadPool& pool) : gpu_(std::move(gpu)), pool_(pool) {
#if defined(KEEL_TENSOR_CORE_KERNELS)
    mailbox_ = nvidia::make_mailbox(*gpu_);
#if defined(KEEL_HOPPER_KERNELS)
    kernels().add(nvidia::wgmma_w8a8_linear(*gpu_));
    kernels().add(nvidia::wgmma_w4a8_linear(*gpu_));
    kernels().add(nvidia::wgmma_linear(*gpu_));
    kernels().add(nvidia::wgmma_split_linear(*gpu_, mailbox_.get()));
    kernels().add(nvidia::wgmma_w8a8_experts(*gpu_));
    kernels().add(nvidia::wgmma_attention(*gpu_));
    kernels().add(nvidia::unpacked_trellis(*gpu_, nvidia::wgmma_linear(*gpu_)));
    kernels().add(nvidia::wgmma_trellis_experts(*gpu_));
#endif
    kernels().add(nvidia::w8a8_linear(*gpu_));
    kernels().add(nvidia::w4a8_linear(*gpu_));
    kernels().add(nvidia::split_linear(*gpu_, mailbox_.get()));
    kernels().add(nvidia::whole_linear(*gpu_));
    kernels().add(nvidia::flash_attention(*gpu_));
    kernels().add(nvidia::split_attention(*gpu_, mailbox_.get()));
    kernels().add(nvidia::chunked_delta_rule(*gpu_));
    kernels().add(nvidia::w8a8_experts(*gpu_));
    kernels().add(nvidia::grouped_experts(*gpu_));
    kernels().add(nvidia::unpacked_trellis(*gpu_, nvidia::whole_linear(*gpu_)));
    kernels().add(nvidia::trellis(*gpu_, mailbox_.get()));
    nvidia::add_block_scores(*gpu_, kernels());
    nvidia::add_sparse_attention(*gpu_, kernels());
#endif
#if defined(KEEL_AMD_KERNELS)
    amd::add_w4a8_products(*gpu_, kernels());
    amd::add_prompt_products(*gpu_, kernels());
    amd::add_decode_products(*gpu_, kernels());
    amd::add_attention(*gpu_, kernels());
#endif
    kernels().add(portable::attention(*gpu_));
    kernels().add(portable::attention_weights(*gpu_));
    kernels().add(portable::cache_write(*gpu_));
    kernels().add(portable::copy_pages(*gpu_));
    kernels().add(portable::delta_rule(*gpu_));
    kernels().add(portable::embed(*gpu_));
    kernels().add(portable::experts(*gpu_));
    kernels().add(portable::gather(*gpu_));
    kernels().add(portable::linear(*gpu_));
    kernels().add(portable::modulate(*gpu_));
    kernels().add(portable::norm(*gpu_));
    kernels().add(portable::rope_angles(*gpu_));
    kernels().add(portable::route(*gpu_));
    kernels().add(portable::sample(*gpu_));
    kernels().add(portable::score(*gpu_));
    kernels().add(portable::shortlist(*gpu_));
    kernels().add(portable::low_rank(*gpu_));
    kernels().add(portable::shift(*gpu_));
    kernels().add(portable::trellis(*gpu_));
    portable::add_key_rows(*gpu_, kernels());
    portable::add_ngrams(*gpu_, kernels());
    portable::add_pick_blocks(*gpu_, kernels());
    portable::add_signals(*gpu_, kernels());
    portable::add_score_route(*gpu_, kernels());
    portable::add_sparse_attention(*gpu_, kernels());
    portable::add_streams(*gpu_, kernels());
  }

  Device& device() override { return *gpu_; }
  DType activation_dtype(DType served) const override { return served; }

  std::size_t packed_bytes(const ops::WeightShape& shape) const override {
    return PackedWeight{nullptr, shape}.bytes();
  }

  void pack(const WeightSource& source, void* packed) override {
    send(source, kBlockRows, kStripRows, [&](int first, int rows) {
      gpu_->upload(arrived_.get(), sending_.get(), rows * source.row_bytes());
      portable::pack_rows(
          *gpu_, {source.format, rows, source.columns}, arrived_.get(),
          static_cast<std::byte*>(packed) + packed_bytes({source.format, first, source.columns}));
    });
  }

  void place(const WeightSource& source, void* into) override {
    send(source, 1, 1, [&](int first, int rows) {
      gpu_->upload(static_cast<std::byte*>(into) + first * source.row_bytes(), sending_.get(),
                   rows * source.row_bytes());
    });
  }

 private:
  // Calls upload(first, rows) with each slice in `sending_`. Slices are multiples of `multiple`
  // rows, and a thread reads `run` rows at a time.
  void send(const WeightSource& source, int multiple, int run, FunctionRef<void(int, int)> upload) {
    const std::size_t row_bytes = source.row_bytes();
    const int slice_rows = std::max<int>(kSliceBytes / row_bytes / multiple, 1) * multiple;
    reserve_staging(std::min(slice_rows, source.rows) * row_bytes);
    for (int first = 0; first < source.rows; first += slice_rows) {
      const int rows = std::min(slice_rows, source.rows - first);
      pool_.for_each(ceil_div(rows, run), [&](int index, int) {
        const int row = index * run;
        source.read(first + row, std::min(run, rows - row), filling_.get() + row * row_bytes);
      });
      gpu_->synchronize();
      std::swap(filling_, sending_);
      upload(first, rows);
    }
    // Kernels fetch weights without waiting for earlier work.
    gpu_->synchronize();
  }

  void reserve_staging(std::size_t bytes) {
    if (bytes <= staging_bytes_) return;
    filling_ = gpu_->allocate_staging(bytes);
    sending_ = gpu_->allocate_staging(bytes);
    arrived_ = gpu_->allocate(bytes);
    staging_bytes_ = bytes;
  }

  std::unique_ptr<Gpu> gpu_;
  ThreadPool& pool_;
  std::size_t staging_bytes_ = 0;
  Buffer filling_;
  Buffer sending_;
  Buffer arrived_;
  Buffer mailbox_;
};

}  // namespace

std::unique_ptr<ops::Backend> make_backend(std::unique_ptr<Gpu> gpu, ThreadPool& pool) {
  return std::make_unique<GpuBackend>(std::move(gpu), pool);
}

}  // namespace keel::gpu
