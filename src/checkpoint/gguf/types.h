#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/weight_format.h"

namespace keel::gguf {

// A tensor type that Keel reads.
struct TensorType {
  std::string_view name;
  WeightFormat format;
  int columns;  // in one of its blocks
  int bytes;
  // Turns one of its blocks into the format's. Null if they have the same bytes.
  void (*translate)(const std::uint8_t* block, std::byte* into) = nullptr;
};

// Of any number, supported or not.
std::string type_name(std::uint32_t number);

// Throws for any other type, with `label` as the tensor's name.
const TensorType& type_named(std::string_view name, std::string_view label);

}  // namespace keel::gguf
