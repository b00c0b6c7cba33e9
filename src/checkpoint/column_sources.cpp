// The sources that move columns.

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "base/checked.h"
#include "checkpoint/sources.h"

namespace keel {
namespace {

// It lives in a source's `read`, so that whatever wraps that without knowing of it leaves it
// behind.
struct NarrowableRead {
  decltype(WeightSource::read) whole;
  std::function<WeightSource(Range)> narrowed;
  int multiple;

  void operator()(int first, int count, std::byte* into) const { whole(first, count, into); }
};

template <class T>
void gather_columns(const T* stored, int rows, int columns, int first, int count, T* into) {
  constexpr int kTile = 16;
  for (int top = 0; top < rows; top += kTile) {
    for (std::size_t column = 0; column < static_cast<std::size_t>(count); ++column) {
      for (std::size_t row = top; row < std::min<std::size_t>(top + kTile, rows); ++row) {
        into[column * rows + row] = stored[row * columns + first + column];
      }
    }
  }
}

}  // namespace

WeightSource narrowable(WeightSource whole, std::function<WeightSource(Range)> narrowed,
                        int multiple) {
  whole.read = NarrowableRead{std::move(whole.read), std::move(narrowed), multiple};
  return whole;
}

WeightSource by_rows(WeightSource source, const std::function<WeightSource(WeightSource)>& change) {
  const auto* read = source.read.target<NarrowableRead>();
  if (read == nullptr) return change(std::move(source));
  const int multiple = std::max(read->multiple, block_columns(source.format));
  auto narrowed = [change, own = read->narrowed](Range columns) { return change(own(columns)); };
  return narrowable(change(std::move(source)), std::move(narrowed), multiple);
}

WeightSource slice_columns(const WeightSource& source, int offset, int columns) {
  if (const auto* read = source.read.target<NarrowableRead>();
      read != nullptr && offset % read->multiple == 0 && columns % read->multiple == 0) {
    return read->narrowed({offset, columns});
  }
  const std::size_t skipped = row_bytes(source.format, offset);
  const std::size_t stride = row_bytes(source.format, columns);
  return {source.format, source.rows, columns, [=](int first, int count, std::byte* into) {
            for_each_row(source, first, count, [&](int index, const std::byte* row) {
              std::memcpy(into + index * stride, row + skipped, stride);
            });
          }};
}

WeightSource pick_columns(const WeightSource& source, std::vector<std::int32_t> picks, int run) {
  const std::size_t bytes = row_bytes(source.format, run);
  const int columns = static_cast<int>(picks.size()) * run;
  return {source.format, source.rows, columns,
          [=, picks = std::move(picks)](int first, int count, std::byte* into) {
            for_each_row(source, first, count, [&](int, const std::byte* row) {
              for (const std::int32_t pick : picks)
                into = std::copy_n(row + pick * bytes, bytes, into);
            });
          }};
}

WeightSource pad_columns(const WeightSource& source, int run, int padded) {
  if (run == padded) return source;
  const int runs = source.columns / run;
  const std::size_t real = row_bytes(source.format, run);
  const std::size_t whole = row_bytes(source.format, padded);
  return {source.format, source.rows, checked_mul(runs, padded, "a padded weight"),
          [=](int first, int count, std::byte* into) {
            for_each_row(source, first, count, [&](int, const std::byte* row) {
              for (int i = 0; i < runs; ++i, into += whole) {
                std::memcpy(into, row + i * real, real);
                std::memset(into + real, 0, whole - real);
              }
            });
          }};
}

WeightSource transpose(WeightSource source) {
  require(!is_quantized(source.format), "a quantized weight cannot be transposed");
  struct Copy {
    std::mutex mutex;
    std::unique_ptr<std::byte[]> bytes;

    const std::byte* of(const WeightSource& source) {
      const std::lock_guard lock(mutex);
      if (!bytes) {
        auto fresh = std::make_unique_for_overwrite<std::byte[]>(source.rows * source.row_bytes());
        source.read(0, source.rows, fresh.get());
        bytes = std::move(fresh);
      }
      return bytes.get();
    }
  };
  WeightSource result{source.format, source.columns, source.rows};
  result.read = [source = std::move(source), copy = std::make_shared<Copy>()](int first, int count,
                                                                              std::byte* into) {
    const auto gather = [&]<class T>(T) {
      gather_columns(reinterpret_cast<const T*>(copy->of(source)), source.rows, source.columns,
                     first, count, reinterpret_cast<T*>(into));
    };
    source.format == WeightFormat::f32 ? gather(std::uint32_t{}) : gather(std::uint16_t{});
  };
  return result;
}

}  // namespace keel
