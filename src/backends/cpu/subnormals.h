#pragma once

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace keel::cpu {

// While it lives, this thread takes subnormal floats for zeros, on processors that are many times
// slower with them. Arm cores compute with them in hardware, so there it does nothing.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  SubnormalsAsZero() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  SubnormalsAsZero(const SubnormalsAsZero&) = delete;
  ~SubnormalsAsZero() { _mm_setcsr(before_); }

 private:
  unsigned int before_ = _mm_getcsr();
#endif
};

}  // namespace keel::cpu
