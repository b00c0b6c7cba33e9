#include "checkpoint/torch/archive.h"

#include <algorithm>

#include "checkpoint/torch/cursor.h"

namespace keel::torch {
namespace {

constexpr std::uint64_t kLongestHeader = 8 << 20;
// A field with this value is given in 64 bits elsewhere.
constexpr std::uint64_t kOverflowed = 0xffffffff;

void expect_mark(Cursor& cursor, std::string_view mark) {
  cursor.expect(cursor.take(4) == mark, "its ZIP records are out of place");
}

Extent read_wide_end(const File& file, Cursor locator) {
  locator.take(8);
  const std::string record = read_extent(file, {locator.number(8), 56});
  Cursor end(record, file.path());
  expect_mark(end, "PK\6\6");
  end.take(36);
  const std::uint64_t bytes = end.number(8);
  return {end.number(8), bytes};
}

Extent find_directory(const File& file) {
  constexpr std::size_t kLocatorBytes = 20;
  const std::uint64_t searched = std::min<std::uint64_t>(file.size(), 1 << 17);
  const std::string held = read_extent(file, {file.size() - searched, searched});
  const std::string_view tail = held;
  const std::size_t at = tail.rfind("PK\5\6");
  require(at != tail.npos, "{} is truncated, or not what torch.save has written since PyTorch 1.6",
          file.path());
  if (at >= kLocatorBytes && tail.substr(at - kLocatorBytes).starts_with("PK\6\7"))
    return read_wide_end(file, {tail.substr(at - kLocatorBytes), file.path()});
  Cursor end(tail.substr(at), file.path());
  end.take(12);
  const std::uint64_t bytes = end.number(4);
  return {end.number(4), bytes};
}

void widen_fields(Cursor extras, const File& file, std::initializer_list<std::uint64_t*> fields) {
  while (!extras.empty()) {
    const bool is_wide = extras.number(2) == 1;
    Cursor extra(extras.take(extras.number(2)), file.path());
    for (std::uint64_t* field : fields) {
      if (is_wide && *field == kOverflowed) *field = extra.number(8);
    }
  }
}

// A member's own header has padding that the directory does not tell of.
Extent skip_header(const File& file, Extent member) {
  const std::string record = read_extent(file, {member.offset, 30});
  Cursor header(record, file.path());
  expect_mark(header, "PK\3\4");
  header.take(22);
  const std::uint64_t name_bytes = header.number(2);
  member.offset += record.size() + name_bytes + header.number(2);
  header.expect(member.offset <= file.size() && member.bytes <= file.size() - member.offset,
                "a member ends after the file");
  return member;
}

}  // namespace

std::map<std::string, Extent, std::less<>> list_members(const File& file) {
  const std::string directory = read_extent(file, find_directory(file));
  std::map<std::string, Extent, std::less<>> members;
  for (Cursor entry(directory, file.path()); !entry.empty();) {
    expect_mark(entry, "PK\1\2");
    entry.take(6);
    entry.expect(entry.number(2) == 0, "a member is compressed");
    entry.take(8);
    std::uint64_t packed_bytes = entry.number(4);
    Extent member{.bytes = entry.number(4)};
    const std::uint64_t name_bytes = entry.number(2);
    const std::uint64_t extra_bytes = entry.number(2);
    const std::uint64_t comment_bytes = entry.number(2);
    entry.take(8);
    member.offset = entry.number(4);
    const std::string_view name = entry.take(name_bytes);
    widen_fields({entry.take(extra_bytes), file.path()}, file,
                 {&member.bytes, &packed_bytes, &member.offset});
    entry.take(comment_bytes);
    members.emplace(name.substr(name.find('/') + 1), skip_header(file, member));
  }
  return members;
}

std::string read_extent(const File& file, Extent extent) {
  require(extent.bytes <= kLongestHeader && extent.offset <= file.size() &&
              extent.bytes <= file.size() - extent.offset,
          "{} is damaged or no PyTorch file: a header is too long or ends after the file",
          file.path());
  std::string bytes(extent.bytes, 0);
  file.read(extent.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace keel::torch
