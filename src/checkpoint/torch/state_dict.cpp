#include "checkpoint/torch/state_dict.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "checkpoint/torch/archive.h"
#include "checkpoint/torch/pickle.h"

namespace keel::torch {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

constexpr std::size_t kLongestName = 256;
constexpr std::size_t kMostTensorAxes = 8;

struct Storage {
  std::string_view name;
  const char* type;
  WeightFormat format;
};
constexpr Storage kStorages[] = {{"FloatStorage", "F32", WeightFormat::f32},
                                 {"HalfStorage", "F16", WeightFormat::f16},
                                 {"BFloat16Storage", "BF16", WeightFormat::bf16}};

class StateDict {
 public:
  explicit StateDict(const std::string& path)
      : file_(std::make_shared<File>(path)),
        members_(list_members(*file_)),
        bytes_(read_extent(*file_, member("data.pkl"))),
        pickle_(bytes_, path) {
    require(!members_.contains("byteorder") || read_extent(*file_, member("byteorder")) == "little",
            "{} is not little-endian", path);
  }

  std::vector<StoredTensor> tensors() const {
    const Value& root = pickle_.root();
    expect(root.kind == Kind::mapping || callee_of(root) == "OrderedDict", "it is no dictionary");
    std::vector<StoredTensor> found;
    for (std::size_t i = root.kind == Kind::call ? 2 : 0; i + 1 < root.items.size(); i += 2) {
      const Value* value = &pickle_[root.items[i + 1]];
      if (callee_of(*value) == "_rebuild_parameter")
        value = &item(item(*value, 1, Kind::sequence), 0, Kind::call);
      if (callee_of(*value) != "_rebuild_tensor_v2") continue;
      const std::string_view name = item(root, i, Kind::text).text;
      expect(name.size() <= kLongestName, "a tensor's name is too long");
      add_tensor({std::string(name), file_}, item(*value, 1, Kind::sequence), found);
    }
    return found;
  }

 private:
  // The arguments are the storage, the offset in it, the sizes and the strides.
  void add_tensor(StoredTensor tensor, const Value& arguments,
                  std::vector<StoredTensor>& found) const {
    const Value& id = item(item(arguments, 0, Kind::external), 0, Kind::sequence);
    const std::string_view kind = item(item(id, 1, Kind::global), 1, Kind::text).text;
    const Storage* storage = std::ranges::find(kStorages, kind, &Storage::name);
    if (storage == std::end(kStorages)) return;
    tensor.type = storage->type;
    tensor.format = storage->format;
    const std::string label = label_of(tensor);
    const Value& sizes = item(arguments, 2, Kind::sequence);
    require(sizes.items.size() <= kMostTensorAxes, "{} has too many axes", label);
    tensor.shape.resize(sizes.items.size());
    std::uint64_t values = 1;
    for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
      tensor.shape[axis] = count(sizes, axis);
      require(tensor.shape[axis] <= 1 || count(item(arguments, 3, Kind::sequence), axis) == values,
              "{} is not contiguous", label);
      values = checked_mul(values, tensor.shape[axis], label);
    }
    const std::uint64_t each = row_bytes(storage->format, 1);
    const Extent stored = member(fmt::format("data/{:.32}", item(id, 2, Kind::text).text));
    require(checked_add(count(arguments, 1), values, label) <= stored.bytes / each,
            "{} ends after its storage", label);
    tensor.offset = stored.offset + count(arguments, 1) * each;
    tensor.bytes = values * each;
    found.push_back(std::move(tensor));
  }

  std::string_view callee_of(const Value& value) const {
    if (value.kind != Kind::call) return {};
    return item(item(value, 0, Kind::global), 1, Kind::text).text;
  }
  const Value& item(const Value& value, std::size_t index, Kind kind) const {
    expect(index < value.items.size() && pickle_[value.items[index]].kind == kind,
           "an entry is malformed");
    return pickle_[value.items[index]];
  }
  std::uint64_t count(const Value& value, std::size_t index) const {
    const std::int64_t number = item(value, index, Kind::integer).number;
    expect(number >= 0, "a size is negative");
    return number;
  }
  Extent member(std::string_view name) const {
    const auto found = members_.find(name);
    expect(found != members_.end(), "a member is missing");
    return found->second;
  }
  void expect(bool holds, std::string_view fault) const {
    if (!holds) fail("{} is no state dictionary: {}", file_->path(), fault);
  }

  std::shared_ptr<const File> file_;
  std::map<std::string, Extent, std::less<>> members_;
  std::string bytes_;
  Pickle pickle_;
};

}  // namespace

std::vector<StoredTensor> list_state_dict(const std::string& path) {
  return StateDict(path).tensors();
}

}  // namespace keel::torch
