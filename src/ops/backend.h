#pragma once

#include "ops/kernel.h"
#include "ops/weight.h"
#include "runtime/device.h"
#include "tensor/weight_source.h"

namespace keel::ops {

// A device with its kernels: all that the layers above know of the hardware.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device& device() = 0;

  // The type of the rows that pass between ops when a model is served in `served`.
  // The residual stream and the logits are always fp32.
  virtual DType activation_dtype(DType served) const = 0;

  // Every kernel of a backend reads the one layout that pack() gives a format.
  virtual std::size_t packed_bytes(const WeightShape& shape) const = 0;
  // Fills `packed`, 256-byte aligned device memory of packed_bytes().
  virtual void pack(const WeightSource& source, void* packed) = 0;
  // Fills device memory with the rows as they are, for a layout that an op defines.
  virtual void place(const WeightSource& source, void* into);

  KernelTable& kernels() { return kernels_; }

 private:
  KernelTable kernels_;
};

}  // namespace keel::ops
