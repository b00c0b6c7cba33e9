#include "media/processor.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace keel::media {
namespace {

// The tower's memory is planned for most_tokens().
TEST(PictureProcessor, NoShapeExceedsMostTokens) {
  for (const auto& [least, most] : {std::pair{1, 1},
                                    {1024, 4096},
                                    {65536, 65536},
                                    {65536, 2097152},
                                    {1000000, 1000000},
                                    {900000, 1000000}}) {
    const PictureProcessor processor{.token_side = 32, .least_pixels = least, .most_pixels = most};
    std::int64_t largest = 0;
    for (int height = 1; height < 2000; height += 1 + height / 16) {
      for (int width = height; width <= 200 * height; width += 1 + width / 64) {
        const Size fitted = processor.fit({width, height});
        ASSERT_GT(fitted.pixels(), 0);
        largest = std::max(largest, fitted.pixels() / (32 * 32));
      }
    }
    EXPECT_LE(largest, processor.most_tokens()) << least << " to " << most;
    EXPECT_GE(2 * largest, processor.most_tokens()) << least << " to " << most;
  }
}

}  // namespace
}  // namespace keel::media
