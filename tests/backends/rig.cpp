#include "rig.h"

#include <algorithm>

namespace keel::test {

std::byte* Memory::poisoned(std::size_t bytes) {
  std::byte* data = buffers_.emplace_back(device_.allocate(bytes)).get();
  device_.fill(data, kPoison, bytes);
  device_.synchronize();
  return data;
}

const void* Memory::pack(const PlainWeight& weight) {
  std::byte* packed = poisoned(backend_.packed_bytes({weight.format, weight.rows, weight.columns}));
  backend_.pack(weight.source(), packed);
  device_.synchronize();
  return packed;
}

void* Memory::put_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* data = buffers_.emplace_back(device_.allocate(bytes.size())).get();
  device_.upload(data, bytes.data(), bytes.size());
  device_.synchronize();
  return data;
}

void Memory::fetch_bytes(std::span<std::byte> bytes, const void* from) {
  device_.download(bytes.data(), from, bytes.size());
  device_.synchronize();
}

void Memory::fetch(Table& table, const Matrix& from) {
  fetch_bytes(table.bytes(), from.data);
  EXPECT_TRUE(table.is_poison_around_rows()) << "the kernel wrote outside its rows";
}

Rig::Rig(Target target, int threads)
    : pool_(threads), backend_(open_target(target, pool_)), size_(Size::small) {
  if (target == Target::cpu) size_ = Size::medium;
  if (target == Target::gpu) size_ = Size::large;
  size_ = std::min(size_, largest_size);
}

std::vector<int> Rig::crowds() const {
  if (size_ == Size::small) return {1, 3, 17};
  if (size_ == Size::medium) return {1, 2, 3, 5, 8, 17, 65, 257};
  return {1, 2, 8, 9, 17, 33, 65, 130, 257, 600};
}

std::vector<ops::Lane> Rig::lanes_to_try(bool decode, bool prompt) {
  // An emulator has no time for both lanes of every case.
  if (decode && prompt && size_ == Size::small) {
    decode = lane_picker_.below(2) == 0;
    prompt = !decode;
  }
  std::vector<ops::Lane> lanes;
  if (decode) lanes.push_back(ops::Lane::decode);
  if (prompt) lanes.push_back(ops::Lane::prompt);
  return lanes;
}

void Rig::with_scratch(std::size_t bytes, FunctionRef<void(void*)> work) {
  constexpr std::size_t kGuardBytes = 4096;
  Memory memory(*backend_);
  std::byte* scratch = memory.poisoned(bytes + kGuardBytes);
  work(scratch);
  EXPECT_TRUE(is_poison(memory.fetch(scratch + bytes, kGuardBytes)))
      << "the kernel wrote past its scratch memory";
}

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(kTargets),
                         [](const auto& info) { return name_of(info.param); });

}  // namespace keel::test
