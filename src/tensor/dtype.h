#pragma once

#include <cstddef>
#include <string_view>

#include "base/portable.h"

namespace keel {

enum class DType { f32, f16, bf16 };

KEEL_HOST_DEVICE constexpr std::size_t size_of(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return "float32";
    case DType::f16: return "float16";
    case DType::bf16: break;
  }
  return "bfloat16";
}

}  // namespace keel
