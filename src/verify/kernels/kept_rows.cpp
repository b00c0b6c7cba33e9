#include "verify/kernels/kept_rows.h"

#include <cmath>

namespace keel::verify {
namespace {

constexpr int kAllPages = kSequences * kSequencePages;

std::byte* random_keys(Workspace& space, const ops::KeyFormat& format, int count, bool whole) {
  std::vector<std::byte> bytes(std::size_t{1} * count * format.bytes());
  std::vector<float> values(format.size);
  for (int key = 0; key < count; ++key) {
    for (float& value : values)
      value = whole ? std::round(space.between(-1, 1)) : space.between(-1, 1);
    format.store(values, &bytes[std::size_t{1} * key * format.bytes()]);
  }
  return space.put(bytes);
}

}  // namespace

ops::Batch batch_far_and_near(Workspace& space, ops::Lane lane) {
  return make_batch(
      space, lane == ops::Lane::decode ? Pieces{{{2, 2}, {303, 1}}} : Pieces{{{0, 5}, {283, 6}}},
      lane);
}

ops::PagedRows random_pages(Workspace& space, const ops::KeyFormat& format, int heads,
                            ops::Blocks blocks, bool whole) {
  const int in_page = ceil_div(ops::kPageTokens, blocks.ratio) * heads;
  return {{random_keys(space, format, kAllPages * in_page, whole),
           std::size_t{1} * in_page * format.bytes()},
          heads * format.bytes(),
          blocks};
}

std::vector<float> values_in(Workspace& space, const ops::PagedRows& rows,
                             const ops::KeyFormat& format) {
  const std::vector bytes = space.get(rows.pages.base, kAllPages * rows.pages.page_stride);
  std::vector<float> values;
  for (std::size_t at = 0; at < bytes.size(); at += format.bytes()) {
    for (int i = 0; i < format.size; ++i) values.push_back(format.value(&bytes[at], i));
  }
  return values;
}

ops::RecentRows random_recent_keys(Workspace& space, const ops::KeyFormat& format, int rows,
                                   int ring) {
  const int words = format.bytes() / 4;
  return {{random_keys(space, format, rows, false), DType::f32, rows, words, words},
          {random_keys(space, format, kSequences * ring, false),
           std::size_t{1} * ring * format.bytes()},
          ring};
}

ops::RecentRows random_recent_rows(Workspace& space, DType dtype, int rows, int columns, int ring) {
  const Matrix kept = space.matrix(dtype, kSequences, ring * columns);
  return {space.matrix(dtype, rows, columns),
          {static_cast<std::byte*>(kept.data), kept.stride * size_of(dtype)},
          ring};
}

}  // namespace keel::verify
