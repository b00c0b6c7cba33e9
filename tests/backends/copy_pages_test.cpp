#include "ops/copy_pages.h"

#include "rig.h"

namespace keel::test {
namespace {

using ops::CopyPages;

// Most copies read a page that an earlier one wrote, or write one that it read.
TEST_P(Kernels, CopyPagesMatchesTheTwin) {
  constexpr int kPages = 40;
  constexpr int kTables = 2;
  Random random(8);
  for (const auto& [page_bytes, count] : {std::pair{16, 1}, {256, 70}, {4096 + 48, 9}}) {
    const std::size_t stride = (kPages + 1) * page_bytes;
    std::vector<std::byte> before(kTables * stride);
    for (std::byte& value : before) value = static_cast<std::byte>(random.bits());
    std::vector<ops::PageCopy> copies(count);
    for (auto& copy : copies) copy = {PageId{random.below(kPages)}, PageId{random.below(kPages)}};
    const auto args_at = [&, bytes = static_cast<std::size_t>(page_bytes)](std::byte* base) {
      return CopyPages::Args{{base, bytes, kTables, stride}, copies};
    };

    std::vector<std::byte> expected = before;
    CopyPages::twin({}, args_at(expected.data()));
    ASSERT_TRUE(expected != before);
    rig.for_each_kernel<CopyPages>({}, [&](const auto& kernel, ops::Lane) {
      Memory memory(rig.backend());
      std::byte* base = memory.put(before);
      rig.launch(kernel, {}, 1)(args_at(base));
      EXPECT_TRUE(memory.fetch(base, before.size()) == expected);
    });
  }
}

TEST_P(Kernels, CopyPagesReachesStagingMemory) {
  constexpr std::size_t kBytes = 272;
  Random random(9);
  std::vector<std::byte> before(kBytes * 3 * 2);
  for (std::byte& value : before) value = static_cast<std::byte>(random.bits());
  rig.for_each_kernel<CopyPages>({}, [&](const auto& kernel, ops::Lane) {
    Memory memory(rig.backend());
    const Buffer staging = rig.backend().device().allocate_staging(kBytes * 5 * 2);
    const CopyPages::Tables own{memory.put(before), kBytes, 2, 3 * kBytes};
    const CopyPages::Tables host{staging.get(), kBytes, 2, 5 * kBytes};
    const ops::PageCopy out[] = {{PageId{0}, PageId{4}}};
    const ops::PageCopy back[] = {{PageId{4}, PageId{2}}};
    rig.launch(kernel, {}, 1)({own, out, host});
    rig.launch(kernel, {}, 1)({host, back, own});
    std::vector<std::byte> expected = before;
    const std::vector<std::byte> after = memory.fetch(own.base, before.size());
    for (const std::size_t table : {0, 1}) {
      const std::span first = std::span(before).subspan(table * own.stride, kBytes);
      std::ranges::copy(first, &expected[table * own.stride + 2 * kBytes]);
      EXPECT_TRUE(std::ranges::equal(
          first, std::span(host.base + table * host.stride + 4 * kBytes, kBytes)));
    }
    EXPECT_TRUE(after == expected);
  });
}

}  // namespace
}  // namespace keel::test
