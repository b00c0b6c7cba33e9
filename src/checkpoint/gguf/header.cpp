#include "checkpoint/gguf/header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "base/checked.h"
#include "base/rounding.h"
#include "checkpoint/config.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/gguf/types.h"

namespace keel::gguf {
namespace {

enum class ValueType : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

// A value takes up to 16 times its stored size once parsed, so these bound the memory too.
constexpr std::uint64_t kLongestArray = 1 << 24;
constexpr std::uint64_t kLongestString = 1 << 28;
constexpr int kDeepestArray = 8;
constexpr std::uint32_t kMostDimensions = 4;
constexpr int kUsualAlignment = 32;

// Reads a file front to back through a buffer.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}

  const std::string& path() const { return file_.path(); }
  std::uint64_t position() const { return position_; }

  template <class T>
  T take() {
    T value{};
    next(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string take_string() { return std::string(next(take_count(kLongestString))); }

  // The number of some things that follow, each at least a byte long.
  std::uint64_t take_count(std::uint64_t limit) {
    const auto count = take<std::uint64_t>();
    expect(count);
    require(count <= limit, "{} is corrupt: it claims a length of {}", path(), count);
    return count;
  }

 private:
  void expect(std::uint64_t bytes) const {
    require(bytes <= file_.size() - position_, "{} is truncated: it ends inside its header",
            path());
  }

  std::string_view next(std::uint64_t bytes) {
    constexpr std::uint64_t kReadAhead = 1 << 18;
    if (bytes > unread_.size()) {
      expect(bytes);
      buffer_.resize(std::min(std::max(bytes, kReadAhead), file_.size() - position_));
      file_.read(position_, std::as_writable_bytes(std::span(buffer_)));
      unread_ = buffer_;
    }
    const std::string_view taken = unread_.substr(0, bytes);
    unread_.remove_prefix(bytes);
    position_ += bytes;
    return taken;
  }

  const File& file_;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::string_view unread_;
};

Json read_value(Cursor& cursor, ValueType type, int depth) {
  switch (type) {
    case ValueType::u8: return cursor.take<std::uint8_t>();
    case ValueType::i8: return cursor.take<std::int8_t>();
    case ValueType::u16: return cursor.take<std::uint16_t>();
    case ValueType::i16: return cursor.take<std::int16_t>();
    case ValueType::u32: return cursor.take<std::uint32_t>();
    case ValueType::i32: return cursor.take<std::int32_t>();
    case ValueType::u64: return cursor.take<std::uint64_t>();
    case ValueType::i64: return cursor.take<std::int64_t>();
    case ValueType::f32: return cursor.take<float>();
    case ValueType::f64: return cursor.take<double>();
    case ValueType::boolean: return cursor.take<std::uint8_t>() != 0;
    case ValueType::string: return cursor.take_string();
    case ValueType::array: {
      require(depth < kDeepestArray, "{} is corrupt: its arrays nest too deep", cursor.path());
      const auto item_type = cursor.take<ValueType>();
      Json items = Json::array();
      for (auto left = cursor.take_count(kLongestArray); left > 0; --left) {
        items.push_back(read_value(cursor, item_type, depth + 1));
      }
      return items;
    }
  }
  fail("{} is corrupt: {} is no metadata type", cursor.path(), static_cast<std::uint32_t>(type));
}

Json read_metadata(Cursor& cursor, std::uint64_t count) {
  std::set<std::string> keys;
  std::vector<std::pair<std::string, Json>> entries;
  for (; count > 0; --count) {
    std::string key = cursor.take_string();
    require(keys.insert(key).second, "{} has the key {} twice", cursor.path(), key);
    entries.emplace_back(std::move(key), read_value(cursor, cursor.take<ValueType>(), 0));
  }
  // Inserting one at a time would search the object for each key.
  return Json::object_t(std::move_iterator(entries.begin()), std::move_iterator(entries.end()));
}

// The offset is left relative to the start of the data.
StoredTensor read_tensor(Cursor& cursor, const std::shared_ptr<const File>& file) {
  StoredTensor tensor{cursor.take_string(), file};
  const auto dimensions = cursor.take<std::uint32_t>();
  require(dimensions <= kMostDimensions, "{} is corrupt: a tensor claims {} dimensions",
          file->path(), dimensions);
  tensor.shape.resize(dimensions);
  std::generate(tensor.shape.rbegin(), tensor.shape.rend(),
                [&] { return cursor.take<std::uint64_t>(); });
  tensor.type = type_name(cursor.take<std::uint32_t>());
  const TensorType& type = type_named(tensor.type, label_of(tensor));
  tensor.format = type.format;
  tensor.offset = cursor.take<std::uint64_t>();
  tensor.bytes = implied_bytes(tensor, type.columns, type.bytes);
  return tensor;
}

Header read_one_file(const std::string& path) {
  const auto file = std::make_shared<const File>(path);
  Cursor cursor(*file);
  require(file->size() >= 4 && cursor.take<std::array<char, 4>>() == std::array{'G', 'G', 'U', 'F'},
          "{} is neither a GGUF file nor a folder", path);
  const auto version = cursor.take<std::uint32_t>();
  require(version == 2 || version == 3,
          "{} has GGUF version {}, but only little-endian versions 2 and 3 are supported", path,
          version);
  const std::uint64_t tensor_count = cursor.take_count(kLongestArray);
  const std::uint64_t key_count = cursor.take_count(kLongestArray);

  Header header{std::make_shared<const Json>(read_metadata(cursor, key_count))};
  while (header.tensors.size() < tensor_count) header.tensors.push_back(read_tensor(cursor, file));

  const Config metadata(*header.metadata, path);
  const std::uint64_t alignment = metadata.size("general.alignment", kUsualAlignment);
  if (!std::has_single_bit(alignment)) metadata.reject("general.alignment", "not a power of two");
  const std::uint64_t data_start = round_up(cursor.position(), alignment);
  for (StoredTensor& tensor : header.tensors) {
    const std::string label = fmt::format("{}: the offset of tensor {}", path, tensor.name);
    require(tensor.offset % alignment == 0, "{} is no multiple of {}", label, alignment);
    tensor.offset = checked_add(data_start, tensor.offset, label);
  }
  check_extents(header.tensors);
  return header;
}

void check_place(const Config& part, int index, int count, const Config& first) {
  if (part.index("split.no") != index) part.reject("split.no", "which does not fit its name");
  for (const char* key : {"split.count", "split.tensors.count"}) {
    if (part.index(key) != first.index(key)) part.reject(key, "but the first part differs");
  }
  if (part.index("split.count") != count) part.reject("split.count", "which does not fit its name");
  // Writers differ on whether it holds for the later parts.
  if (first.size("general.alignment", kUsualAlignment) != kUsualAlignment &&
      !part.has("general.alignment")) {
    first.reject("general.alignment", "but a later part does not give its own; merge the parts");
  }
}

Header read_parts(const std::vector<std::string>& paths) {
  Header whole;
  for (int index = 0; index < std::ssize(paths); ++index) {
    const Header part = read_one_file(paths[index]);
    if (index == 0) whole.metadata = part.metadata;
    check_place({*part.metadata, paths[index]}, index, static_cast<int>(paths.size()),
                {*whole.metadata, paths[0]});
    whole.tensors.insert(whole.tensors.end(), part.tensors.begin(), part.tensors.end());
  }
  const Config first(*whole.metadata, paths[0]);
  if (first.index("split.tensors.count") != std::ssize(whole.tensors)) {
    first.reject("split.tensors.count", fmt::format("but the parts hold {}", whole.tensors.size()));
  }
  return whole;
}

}  // namespace

Header read_header(const std::string& path) {
  if (const auto paths = parts_of(path); paths.size() > 1) return read_parts(paths);
  Header header = read_one_file(path);
  const Config metadata(*header.metadata, path);
  if (metadata.index("split.count", 0) > 1) {
    metadata.reject("split.count", "so its name must end as in -00001-of-00002.gguf");
  }
  return header;
}

}  // namespace keel::gguf
