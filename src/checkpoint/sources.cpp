#include "checkpoint/sources.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/checked.h"
#include "base/rounding.h"

namespace keel {

void for_each_row(const WeightSource& source, int first, int count,
                  FunctionRef<void(int index, const std::byte* row)> use) {
  constexpr std::size_t kBufferBytes = 128 << 10;
  const std::size_t stride = source.row_bytes();
  const int batch = std::min(count, static_cast<int>(ceil_div(kBufferBytes, stride)));
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(batch * stride);
  for (int done = 0; done < count; done += batch) {
    const int rows = std::min(batch, count - done);
    source.read(first + done, rows, buffer.get());
    for (int row = 0; row < rows; ++row) use(done + row, buffer.get() + row * stride);
  }
}

WeightSource slice_rows(WeightSource source, int offset, int rows) {
  return by_rows(std::move(source), [=](WeightSource own) {
    own.rows = rows;
    own.read = [offset, read = std::move(own.read)](int first, int count, std::byte* into) {
      read(offset + first, count, into);
    };
    return own;
  });
}

WeightSource pick_rows(WeightSource source, std::vector<std::int32_t> picks, int run) {
  const std::size_t stride = source.row_bytes();
  source.rows = static_cast<int>(picks.size()) * run;
  source.read = [=, picks = std::move(picks), read = std::move(source.read)](int row, int count,
                                                                             std::byte* into) {
    while (count > 0) {
      const int rows = std::min(count, run - row % run);
      read(picks[row / run] * run + row % run, rows, into);
      into += rows * stride;
      row += rows;
      count -= rows;
    }
  };
  return source;
}

WeightSource pad_rows(WeightSource source, int run, int padded) {
  if (run == padded) return source;
  const std::size_t stride = source.row_bytes();
  source.rows = checked_mul(source.rows / run, padded, "a padded weight");
  source.read = [=, read = std::move(source.read)](int row, int count, std::byte* into) {
    while (count > 0) {
      const int rows = std::min(count, padded - row % padded);
      const int real = std::clamp(run - row % padded, 0, rows);
      if (real > 0) read(row / padded * run + row % padded, real, into);
      std::memset(into + real * stride, 0, (rows - real) * stride);
      into += rows * stride;
      row += rows;
      count -= rows;
    }
  };
  return source;
}

WeightSource concatenate(std::vector<WeightSource> parts) {
  WeightSource whole{parts.at(0).format, 0, parts[0].columns};
  std::vector<int> ends;
  for (const WeightSource& part : parts) {
    require(part.format == whole.format && part.columns == whole.columns,
            "joined weights differ in format or width");
    whole.rows = ends.emplace_back(checked_add(whole.rows, part.rows, "a joined weight"));
  }
  const auto shared = std::make_shared<const std::vector<WeightSource>>(std::move(parts));
  whole.read = [shared, ends = std::move(ends)](int row, int count, std::byte* into) {
    while (count > 0) {
      // A stack of experts has hundreds of parts.
      const auto end = std::ranges::upper_bound(ends, row);
      const WeightSource& part = (*shared)[end - ends.begin()];
      const int rows = std::min(count, *end - row);
      part.read(row - (*end - part.rows), rows, into);
      into += rows * part.row_bytes();
      row += rows;
      count -= rows;
    }
  };
  return narrowable(std::move(whole), [shared](Range columns) {
    std::vector<WeightSource> narrowed;
    for (const WeightSource& part : *shared)
      narrowed.push_back(slice_columns(part, columns.first, columns.count));
    return concatenate(std::move(narrowed));
  });
}

WeightSource interleave(WeightSource first, WeightSource second, int run) {
  require(first.rows == second.rows, "interleaved weights differ in height");
  const int height = first.rows;
  return interleave_blocks(concatenate({std::move(first), std::move(second)}), height, run);
}

WeightSource interleave_blocks(WeightSource source, int height, int run) {
  const int padded = round_up(height, run);
  source = pad_rows(std::move(source), height, padded);
  const int runs = padded / run;  // of either kind, in one block
  std::vector<std::int32_t> picks(source.rows / run);
  for (int i = 0; i < std::ssize(picks); ++i) {
    const int within = i % (2 * runs);
    picks[i] = i - within + within % 2 * runs + within / 2;
  }
  return pick_rows(std::move(source), std::move(picks), run);
}

WeightSource separate_pairs(WeightSource source, int head_size) {
  const int half = head_size / 2;
  require(head_size % 2 == 0 && source.rows % head_size == 0,
          "{} rows are not whole heads of {} rotary pairs", source.rows, half);
  std::vector<std::int32_t> picks(source.rows);
  for (int row = 0; row < source.rows; ++row) {
    const int within = row % head_size;
    picks[row] = row - within + within % half * 2 + within / half;
  }
  return pick_rows(std::move(source), std::move(picks), 1);
}

WeightSource zeros(int rows, int columns) {
  return {WeightFormat::f32, rows, columns, [columns](int, int count, std::byte* into) {
            std::fill_n(into, sizeof(float) * count * columns, std::byte{0});
          }};
}

WeightSource keep_rows(WeightSource source, const std::vector<Range>& ranges, int height) {
  if (ranges.empty()) return source;
  int run = height;
  for (const Range& range : ranges) run = std::gcd(run, std::gcd(range.first, range.count));
  std::vector<std::int32_t> picks;
  for (int top = 0; top < source.rows; top += height) {
    for (const Range& range : ranges) {
      for (int row = 0; row < range.count; row += run)
        picks.push_back((top + range.first + row) / run);
    }
  }
  return by_rows(std::move(source),
                 [=](WeightSource own) { return pick_rows(std::move(own), picks, run); });
}

bool equal_values(const WeightSource& a, const WeightSource& b) {
  constexpr int kBatch = 32;
  if (a.format != b.format || a.rows != b.rows || a.columns != b.columns) return false;
  std::vector<std::byte> left(kBatch * a.row_bytes());
  std::vector<std::byte> right(left.size());
  for (int first = 0; first < a.rows; first += kBatch) {
    const int count = std::min(kBatch, a.rows - first);
    a.read(first, count, left.data());
    b.read(first, count, right.data());
    if (std::memcmp(left.data(), right.data(), count * a.row_bytes()) != 0) return false;
  }
  return true;
}

}  // namespace keel
