#include "backends/gpu/tile/tensor_map.h"

#include "base/error.h"

#if defined(__CUDACC__)
#include <cuda.h>
#endif

namespace keel::gpu {

#if defined(__CUDACC__)

// The driver is asked for its encoder at run time, so that the program starts without a driver.
void TensorMap::describe(void* first_row, DType dtype, std::initializer_list<Axis> axes) {
  static_assert(sizeof bytes_ == sizeof(CUtensorMap));
  static const auto encode = [] {
    void* found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault);
    require(found != nullptr, "the CUDA driver cannot describe tensors");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found);
  }();
  const cuuint32_t row_values = kSwizzledRowBytes / size_of(dtype);
  cuuint64_t sizes[5] = {row_values};
  cuuint64_t strides[4] = {};
  cuuint32_t box[5] = {row_values};
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  int rank = 1;
  for (const Axis& axis : axes) {
    sizes[rank] = axis.size;
    strides[rank - 1] = axis.stride;
    box[rank++] = axis.box;
  }
  const CUresult result =
      encode(reinterpret_cast<CUtensorMap*>(bytes_),
             dtype == DType::f32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
             rank, first_row, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  require(result == CUDA_SUCCESS, "the CUDA driver refused a tensor map (error {})", int{result});
}

#else

void TensorMap::describe(void*, DType, std::initializer_list<Axis>) {
  fail("this device has no copy engine");
}

#endif

}  // namespace keel::gpu
