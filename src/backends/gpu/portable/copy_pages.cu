#include <algorithm>

#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/simt.h"

namespace keel::gpu::portable {
namespace {

using ops::CopyPages;

constexpr int kThreads = 256;
constexpr int kCopiesInCall = 64;

struct CopyCall {
  CopyPages::Tables tables;
  CopyPages::Tables to;
  int count;
  ops::PageCopy copies[kCopiesInCall];
};

// A thread has the same place in every page, so the copies keep their order with no barrier.
__global__ void copy_words(const CopyCall call) {
  begin_kernel();
  const std::size_t words = call.tables.page_bytes / sizeof(Words4);
  const std::size_t word = std::size_t{blockIdx.x} * kThreads + thread_index();
  if (word >= words) return;
  auto* table = reinterpret_cast<Words4*>(call.tables.base + blockIdx.y * call.tables.stride);
  auto* target = reinterpret_cast<Words4*>(call.to.base + blockIdx.y * call.to.stride);
  KEEL_UNROLL
  for (int i = 0; i < kCopiesInCall; ++i) {
    if (i >= call.count) return;
    target[static_cast<int>(call.copies[i].to) * words + word] =
        table[static_cast<int>(call.copies[i].from) * words + word];
  }
}

void run(Gpu& gpu, const CopyPages::Spec&, const CopyPages::Args& args, void*) {
  const auto words = static_cast<int>(args.tables.page_bytes / sizeof(Words4));
  const auto total = static_cast<int>(args.copies.size());
  for (int first = 0; first < total; first += kCopiesInCall) {
    CopyCall call{args.tables, args.to, std::min(total - first, kCopiesInCall), {}};
    std::copy_n(args.copies.begin() + first, call.count, call.copies);
    launch(gpu, copy_words,
           {.x = ceil_div(words, kThreads), .y = args.tables.count, .threads = kThreads}, call);
  }
}

}  // namespace

ops::Kernel<CopyPages> copy_pages(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
