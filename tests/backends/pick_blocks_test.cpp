#include "ops/pick_blocks.h"

#include <algorithm>
#include <numeric>

#include "step.h"

namespace keel::test {
namespace {

using ops::PickBlocks;

// Block b's key has one value, levels[b], and every head's query meets it. So that is its rank.
class Levels {
 public:
  Levels(const PickBlocks::Spec& spec, int blocks) : spec_(spec), levels_(blocks) {
    Random random(blocks);
    for (float& level : levels_) level = static_cast<float>(random.below(7) - 2);
    levels_[blocks / 2] = NAN;
  }

  std::vector<std::int32_t> best(int position) const {
    std::vector<std::int32_t> order(spec_.blocks.complete_at(position));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int block) {
      return std::isnan(levels_[block]) ? INFINITY : std::max(levels_[block], 0.0F);
    });
    order.resize(spec_.top);
    std::ranges::sort(order);
    return order;
  }

  std::vector<std::int32_t> picked(Rig& rig, const ops::Kernel<PickBlocks>& kernel,
                                   const StepShape& shape) const {
    Memory memory(rig.backend());
    StepRows step(shape);
    const int in_page = ops::kPageTokens / spec_.blocks.ratio;
    for (int page = 0; page * in_page < std::ssize(levels_); ++page)
      step.pages.push_back(static_cast<PageId>(page));
    Table keys(spec_.key.dtype, static_cast<int>(levels_.size()), spec_.key.size, 0);
    keys.fill([&](int block, int i) { return i == block % spec_.key.size ? levels_[block] : 0; });
    Table queries(rig.backend().activation_dtype(spec_.served), shape.rows(),
                  spec_.heads * spec_.key.size);
    queries.fill([](int, int) { return 1; });
    std::int32_t* picks = memory.put(std::vector<std::int32_t>(shape.rows() * spec_.top));
    const ops::KvPages pages{static_cast<std::byte*>(memory.put(keys).data),
                             std::size_t{1} * in_page * spec_.key.bytes()};
    rig.launch(kernel, spec_, shape.rows())({step.on_device(memory),
                                             memory.put(queries),
                                             {},
                                             {pages, spec_.key.bytes(), spec_.blocks},
                                             picks});
    return memory.fetch(picks, shape.real_rows() * spec_.top);
  }

 private:
  PickBlocks::Spec spec_;
  std::vector<float> levels_;
};

TEST_P(Kernels, PickBlocksGivesTiesToTheEarlierBlock) {
  const bool small = rig.size() == Size::small;
  const int blocks = small ? 600 : 5000;
  // At this context a GPU's scores have room for 256 rows at a time.
  const int rows = rig.size() == Size::large ? 300 : 2;
  for (const int top : {1, 150, 512}) {
    const PickBlocks::Spec spec{4,     {128, DType::bf16}, {4}, top, small ? 4096 : 1 << 20,
                                false, DType::bf16};
    const Levels levels(spec, blocks);
    const int first = 4 * blocks - rows;
    rig.for_each_kernel<PickBlocks>(spec, [&](const auto& kernel, ops::Lane lane) {
      const std::vector picks =
          levels.picked(rig, kernel, StepShape::in_lane({{0, first, rows}}, lane));
      for (int row = 0; row < rows; ++row) {
        ASSERT_TRUE(
            std::ranges::equal(std::span(picks).subspan(row * top, top), levels.best(first + row)))
            << "row " << row;
      }
    });
  }
  rig.expect_coverage<PickBlocks>({{64, {128, DType::bf16}, {4}, 512, 1 << 20, true, DType::bf16}});
}

}  // namespace
}  // namespace keel::test
