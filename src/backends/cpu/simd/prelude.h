#pragma once

// All that the files in this folder use from outside it. An instruction set's source file includes
// this before it switches the compiler's target, and what follows the switch has internal linkage,
// so the linker never sees a shared inline function that holds the wider instructions.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>

#include "backends/cpu/routines.h"

// The functions between these two may use the instructions of `features`.
#define KEEL_SIMD_PRAGMA(words) _Pragma(#words)
#if defined(__clang__)
#define KEEL_BEGIN_TARGET(features) \
  KEEL_SIMD_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define KEEL_END_TARGET _Pragma("clang attribute pop")
#else
#define KEEL_BEGIN_TARGET(features) \
  _Pragma("GCC push_options") KEEL_SIMD_PRAGMA(GCC target(features))
#define KEEL_END_TARGET _Pragma("GCC pop_options")
#endif
