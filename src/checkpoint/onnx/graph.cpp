#include "checkpoint/onnx/graph.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace keel::onnx {
namespace {

constexpr std::size_t kLongestText = 1024;
constexpr std::size_t kMostItems = 1 << 18;
constexpr std::size_t kMostAxes = 8;

// Reads a file a byte at a time, through a buffer.
class Bytes {
 public:
  explicit Bytes(const std::string& path) : file(std::make_shared<File>(path)) {}

  std::uint8_t at(std::uint64_t offset) {
    if (offset < first_ || offset >= first_ + held_) {
      first_ = offset;
      held_ = std::min<std::uint64_t>(buffer_.size(), file->size() - offset);
      file->read(offset, std::span(buffer_).first(held_));
    }
    return static_cast<std::uint8_t>(buffer_[offset - first_]);
  }

  const std::shared_ptr<const File> file;

 private:
  std::array<std::byte, 4096> buffer_{};
  std::uint64_t first_ = 0;
  std::uint64_t held_ = 0;
};

// The fields of one protocol buffer, in turn.
class Proto {
 public:
  Proto(Bytes& bytes, std::uint64_t first, std::uint64_t end)
      : bytes_(bytes), at_(first), end_(end) {}

  bool next() {
    if (at_ == end_) return false;
    const std::uint64_t key = varint();
    number = key >> 3;
    has_length_ = key % 8 == 2;
    expect(key % 8 <= 2 || key % 8 == 5);
    const std::uint64_t start = at_;
    value = key % 8 == 1 ? 8 : key % 8 == 5 ? 4 : varint();
    offset = key % 8 == 0 ? start : at_;
    if (key % 8 != 0) {
      expect(value <= end_ - at_);
      at_ += value;
    }
    return true;
  }

  Proto message() const {
    expect(has_length_);
    return {bytes_, offset, offset + value};
  }

  std::string text() const {
    expect(has_length_ && value <= kLongestText);
    std::string text;
    for (std::uint64_t i = 0; i < value; ++i) text += static_cast<char>(bytes_.at(offset + i));
    return text;
  }

  // A repeated field may be packed or not.
  void add_numbers(std::vector<std::uint64_t>& numbers) const {
    for (Proto rest(bytes_, offset, at_); rest.at_ < rest.end_;) {
      expect(numbers.size() < kMostAxes);
      numbers.push_back(rest.varint());
    }
  }

  void expect(bool holds) const {
    if (!holds) fail("{} is damaged or no ONNX file: see byte {}", bytes_.file->path(), at_);
  }

  std::uint64_t number = 0;
  std::uint64_t value = 0;  // or the length
  std::uint64_t offset = 0;

 private:
  std::uint64_t varint() {
    std::uint64_t sum = 0;
    for (int shift = 0;; shift += 7) {
      expect(at_ < end_ && shift < 64);
      const std::uint8_t byte = bytes_.at(at_++);
      sum |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return sum;
    }
  }

  Bytes& bytes_;
  std::uint64_t at_;
  std::uint64_t end_;
  bool has_length_ = false;
};

void read_tensor(Proto fields, const Bytes& bytes, std::vector<StoredTensor>& tensors) {
  constexpr int kSizes = 1;
  constexpr int kType = 2;
  constexpr int kName = 8;
  constexpr int kRawBytes = 9;
  constexpr int kFloat32 = 1;
  constexpr int kFloat16 = 10;
  StoredTensor tensor{.file = bytes.file};
  while (fields.next()) {
    if (fields.number == kSizes) fields.add_numbers(tensor.shape);
    if (fields.number == kName) tensor.name = fields.text();
    if (fields.number == kType && (fields.value == kFloat32 || fields.value == kFloat16)) {
      tensor.type = fields.value == kFloat32 ? "F32" : "F16";
      tensor.format = fields.value == kFloat32 ? WeightFormat::f32 : WeightFormat::f16;
    }
    if (fields.number == kRawBytes) {
      tensor.offset = fields.offset;
      tensor.bytes = fields.value;
    }
  }
  if (!tensor.format || tensor.bytes == 0) return;
  require(tensor.bytes == implied_bytes(tensor, 1, static_cast<int>(row_bytes(*tensor.format, 1))),
          "{} has {} bytes, which do not fit its shape", label_of(tensor), tensor.bytes);
  tensors.push_back(std::move(tensor));
}

void read_attribute(Proto fields, const Bytes& bytes, Node& node,
                    std::vector<StoredTensor>& values) {
  constexpr int kName = 1;
  constexpr int kTensor = 5;
  constexpr int kIntegers = 8;
  std::string name;
  std::vector<std::uint64_t> numbers;
  while (fields.next()) {
    if (fields.number == kName) name = fields.text();
    if (fields.number == kTensor && values.empty()) read_tensor(fields.message(), bytes, values);
    if (fields.number == kIntegers && (name == "dilations" || name == "strides"))
      fields.add_numbers(numbers);
  }
  if (!numbers.empty())
    (name == "strides" ? node.stride : node.dilation) = static_cast<std::int64_t>(numbers[0]);
}

void read_node(Proto fields, const Bytes& bytes, Graph& graph) {
  constexpr int kInput = 1;
  constexpr int kOutput = 2;
  constexpr int kName = 3;
  constexpr int kType = 4;
  constexpr int kAttribute = 5;
  Node& node = graph.nodes.emplace_back();
  std::vector<StoredTensor> values;
  while (fields.next()) {
    if (fields.number == kInput && node.inputs.size() < kMostAxes)
      node.inputs.push_back(fields.text());
    if (fields.number == kOutput && node.output.empty()) node.output = fields.text();
    if (fields.number == kName) node.name = fields.text();
    if (fields.number == kType) node.type = fields.text();
    if (fields.number == kAttribute) read_attribute(fields.message(), bytes, node, values);
  }
  if (node.type == "Constant" && !values.empty())
    graph.tensors.emplace_back(std::move(values[0])).name = node.output;
}

}  // namespace

Graph read_graph(const std::string& path) {
  constexpr int kGraph = 7;
  constexpr int kNode = 1;
  constexpr int kInitializer = 5;
  Bytes bytes(path);
  Graph graph;
  for (Proto model(bytes, 0, bytes.file->size()); model.next();) {
    if (model.number != kGraph) continue;
    for (Proto fields = model.message(); fields.next();) {
      fields.expect(graph.nodes.size() + graph.tensors.size() < kMostItems);
      if (fields.number == kNode) read_node(fields.message(), bytes, graph);
      if (fields.number == kInitializer) read_tensor(fields.message(), bytes, graph.tensors);
    }
  }
  check_extents(graph.tensors);
  return graph;
}

}  // namespace keel::onnx
