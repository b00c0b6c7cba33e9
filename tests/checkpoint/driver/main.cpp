// Decodes a checkpoint's matrices for the Python tests. For each line "NAME ROWS COLUMNS" it writes
// a line with the format that holds the matrix, and then its values in float32.

#include <iostream>
#include <vector>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensor_store.h"

int main(int count, char** arguments) {
  using namespace keel;
  try {
    require(count == 2, "usage: checkpoint_driver MODEL");
    const auto checkpoint = open_checkpoint(arguments[1], LoadFormat::stored);
    for (TensorSpec spec; std::cin >> spec.name >> spec.rows >> spec.columns;) {
      const WeightSource source = checkpoint->tensors().open(spec, WeightFormat::f32);
      std::cout << name_of(checkpoint->tensors().stored_format(spec)) << '\n';
      // Runs of an odd height start anywhere in a word or a block of rows.
      constexpr int kRun = 5;
      std::vector<char> bytes(kRun * source.row_bytes());
      for (int first = 0; first < source.rows; first += kRun) {
        const int rows = std::min(kRun, source.rows - first);
        source.read(first, rows, reinterpret_cast<std::byte*>(bytes.data()));
        std::cout.write(bytes.data(), static_cast<std::streamsize>(rows * source.row_bytes()));
      }
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
