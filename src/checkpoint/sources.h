#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tensor/weight_source.h"

// Ways to make one weight source of others. None reads anything until it is read itself.
namespace keel {

// Consecutive rows, columns, heads or layers.
struct Range {
  int first = 0;
  int count = 0;

  Range times(int size) const { return {first * size, count * size}; }
  Range after(int offset) const { return {offset + first, count}; }
  bool holds(int index) const { return index >= first && index < first + count; }
};

// Calls `use` with each of the rows, numbered from 0, reading no more at once than stays in cache.
void for_each_row(const WeightSource& source, int first, int count,
                  FunctionRef<void(int index, const std::byte* row)> use);

// Lets slice_columns() take narrowed(columns), which need not read the others, where both ends are
// multiples of `multiple`.
WeightSource narrowable(WeightSource whole, std::function<WeightSource(Range)> narrowed,
                        int multiple = 1);
// change(source), which stays narrowable. It must not care which columns it is given.
WeightSource by_rows(WeightSource source, const std::function<WeightSource(WeightSource)>& change);

WeightSource zeros(int rows, int columns);  // in fp32

WeightSource slice_rows(WeightSource source, int offset, int rows);
// This and pad_columns() need whole blocks of a quantized source.
WeightSource slice_columns(const WeightSource& source, int offset, int columns);

// Run i of the result, of `run` rows or columns, is the source's run picks[i]. Runs of columns must
// be whole blocks.
WeightSource pick_rows(WeightSource source, std::vector<std::int32_t> picks, int run);
WeightSource pick_columns(const WeightSource& source, std::vector<std::int32_t> picks, int run);

// Fill each `run` of rows or columns up to `padded`, with zeros.
WeightSource pad_rows(WeightSource source, int run, int padded);
WeightSource pad_columns(const WeightSource& source, int run, int padded);

// The parts' rows, one part after another. They must agree in format and width.
WeightSource concatenate(std::vector<WeightSource> parts);

// `run` rows of `first`, then as many of `second`, and so on. Zeros fill up the last two runs.
WeightSource interleave(WeightSource first, WeightSource second, int run);

// As interleave(), for a source in which `height` rows of the first alternate with as many of the
// second, any number of times.
WeightSource interleave_blocks(WeightSource source, int height, int run);

// Puts the even rows of each head before its odd rows, which turns rotary pairs that are
// neighbours into pairs that are half a head apart.
WeightSource separate_pairs(WeightSource source, int head_size);

// For float formats. Every row of the result crosses the whole of `source`, so this one holds a
// copy of it, from the first read until it is destroyed.
WeightSource transpose(WeightSource source);

// Rounds, quantizes, or moves to a format that promote() gave. A read fails, naming `label`, if a
// value does not fit the format.
WeightSource convert(WeightSource source, WeightFormat format, std::string label);

// These three are for fp32 sources.
WeightSource map_values(WeightSource source, std::function<float(float)> function);
WeightSource scale_rows(WeightSource source, std::vector<float> scales);
// Column i of the result is the source's picks[i], or zeros where that is negative.
WeightSource gather_columns(WeightSource source, std::vector<std::int32_t> picks);

// The smallest format that holds every value of both.
WeightFormat promote(WeightFormat a, WeightFormat b);

// Those rows of each `height`, or all if there are no ranges.
WeightSource keep_rows(WeightSource source, const std::vector<Range>& ranges, int height);

// Reads until it finds a value that differs.
bool equal_values(const WeightSource& a, const WeightSource& b);

}  // namespace keel
