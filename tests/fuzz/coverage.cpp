// Tells libFuzzer which blocks have run. g++ calls a hook in each block, where clang would keep
// counters, and libFuzzer's own definition of that hook only refuses it.
#include <cstdint>

namespace {

constexpr int kPlaceBits = 18;

[[gnu::section("__libfuzzer_extra_counters"), gnu::used,
  gnu::aligned(64)]] std::uint8_t counters[1 << kPlaceBits];

}  // namespace

extern "C" void __wrap___sanitizer_cov_trace_pc() {
  // Relative to the program, so that a run does not depend on where that was loaded.
  const auto block = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) -
                     reinterpret_cast<std::uintptr_t>(counters);
  std::uint8_t& counter = counters[block * 0x9E3779B97F4A7C15 >> (64 - kPlaceBits)];
  if (counter < UINT8_MAX) ++counter;
}

// g++ also reports comparisons of floats, for which libFuzzer has no use.
extern "C" void __sanitizer_cov_trace_cmpf(float, float) {}
extern "C" void __sanitizer_cov_trace_cmpd(double, double) {}
