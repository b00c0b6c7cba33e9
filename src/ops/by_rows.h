#pragma once

namespace keel::ops {

// For an op whose rows can be taken in any order, each by Op::twin_row(spec, args, row).
template <class Op>
struct ByRows {
  template <class Spec, class Args>
  static void twin(const Spec& spec, const Args& args) {
    for (int row = 0; row < args.rows(); ++row) Op::twin_row(spec, args, row);
  }

 private:
  ByRows() = default;
  friend Op;
};

}  // namespace keel::ops
