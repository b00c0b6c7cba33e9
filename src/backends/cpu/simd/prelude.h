#pragma once

// All that the files in this folder use from outside it. An instruction set's source file includes
// this before it switches the compiler's target, and what follows the switch has internal linkage,
// so the linker never sees a shared inline function that holds the wider instructions.
#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "backends/cpu/routines.h"
