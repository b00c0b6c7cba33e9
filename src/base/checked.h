#pragma once

#include <string_view>
#include <utility>

#include "base/error.h"

// Arithmetic on sizes that come from files or requests. `what` names the quantity in the error.
namespace keel {

template <class T>
T checked_add(T a, T b, std::string_view what) {
  T sum;
  require(!__builtin_add_overflow(a, b, &sum), "{} is too large", what);
  return sum;
}

template <class T>
T checked_mul(T a, T b, std::string_view what) {
  T product;
  require(!__builtin_mul_overflow(a, b, &product), "{} is too large", what);
  return product;
}

template <class To, class From>
To narrow(From value, std::string_view what) {
  require(std::in_range<To>(value), "{} is out of range: {}", what, value);
  return static_cast<To>(value);
}

}  // namespace keel
