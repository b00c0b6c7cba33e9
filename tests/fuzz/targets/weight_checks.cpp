#include "fuzz/targets/weight_checks.h"

#include <algorithm>

#include "base/error.h"
#include "fuzz/targets/targets.h"

namespace keel::fuzz {
namespace {

// Sized exactly, so that AddressSanitizer sees a write past the last row.
std::string read_rows(const WeightSource& source, int first, int count) {
  std::vector<std::byte> rows(count * source.row_bytes());
  source.read(first, count, rows.data());
  return {reinterpret_cast<const char*>(rows.data()), rows.size()};
}

void check_source(const WeightSource& source, const TensorSpec& spec) {
  expect(source.rows == spec.rows && source.columns == spec.columns,
         "a weight has the shape that was asked for");
  const int count = std::min(source.rows, 3);
  const std::string last_rows = read_rows(source, source.rows - count, count);
  expect(last_rows.ends_with(read_rows(source, source.rows - 1, 1)),
         "a row is the same alone and with others");
  read_rows(source, 0, 1);
}

}  // namespace

void check_weight(const TensorStore& store, const TensorSpec& spec) {
  if (!store.contains(spec.name)) return;
  try {
    check_source(store.open(spec, store.stored_format(spec)), spec);
    check_source(store.open(spec, WeightFormat::f32), spec);
  } catch (const Error& error) {
    return note_refusal(error);
  }
  const std::span<const std::int32_t> order = store.column_order(spec);
  std::vector<std::int32_t> sorted(order.begin(), order.end());
  std::ranges::sort(sorted);
  for (int i = 0; i < std::ssize(sorted); ++i) {
    expect(sorted[i] == i, "an order of columns has each one once");
  }
}

}  // namespace keel::fuzz
