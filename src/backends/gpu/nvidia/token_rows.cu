#include "backends/gpu/tile/token_rows.h"

#include "base/error.h"

#if defined(__CUDACC__)
#include <cuda.h>
#endif

namespace keel::gpu {

#if defined(__CUDACC__)

// The driver is asked for its encoder at run time, so that the program starts without a driver.
void TokenRows::describe(int box_rows) {
  static_assert(sizeof description_ == sizeof(CUtensorMap));
  static const auto encode = [] {
    void* found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault);
    require(found != nullptr, "the CUDA driver cannot describe tensors");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found);
  }();
  const cuuint64_t sizes[] = {cuuint64_t(input_.columns), cuuint64_t(input_.rows)};
  const cuuint64_t row_bytes = input_.stride * size_of(input_.dtype);
  const cuuint32_t box[] = {kBlockColumns, cuuint32_t(box_rows)};
  const cuuint32_t steps[] = {1, 1};
  const CUresult result = encode(
      reinterpret_cast<CUtensorMap*>(description_), CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, input_.data,
      sizes, &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  require(result == CUDA_SUCCESS, "the CUDA driver refused a tensor map (error {})", int{result});
}

#else

void TokenRows::describe(int) { fail("this device has no copy engine"); }

#endif

}  // namespace keel::gpu
