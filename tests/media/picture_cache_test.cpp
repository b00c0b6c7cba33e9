#include "media/picture_cache.h"

#include <gtest/gtest.h>

namespace keel::media {
namespace {

bool is_hit(PictureCache& cache, const PictureCache::Key& key) {
  bool hit = true;
  const PictureCache::Content content = cache.get(key, [&](const PictureCache::Key&) {
    hit = false;
    return std::vector(100, static_cast<std::byte>(key.file[0]));
  });
  EXPECT_EQ(content->at(0), static_cast<std::byte>(key.file[0]));
  return hit;
}

TEST(PictureCache, TellsFilesSizesAndSaltsApart) {
  PictureCache cache(1000);
  for (const bool expected : {false, true}) {
    EXPECT_EQ(is_hit(cache, {{1, 2}, "", "a"}), expected);
    EXPECT_EQ(is_hit(cache, {{2, 1}, "", "a"}), expected);
    EXPECT_EQ(is_hit(cache, {{1, 2}, "salt", "a"}), expected);
    EXPECT_EQ(is_hit(cache, {{1, 2}, "", "b"}), expected);
  }
}

TEST(PictureCache, DropsWhatWasUsedLongestAgo) {
  PictureCache cache(250);
  std::string hits;
  for (const char* file : {"a", "b", "a", "c", "a", "b"}) {
    hits += is_hit(cache, {.file = file}) ? 'y' : 'n';
  }
  EXPECT_EQ(hits, "nnynyn");
}

TEST(PictureCache, WithNoRoomStillAnswers) {
  PictureCache cache(0);
  EXPECT_FALSE(is_hit(cache, {.file = "a"}));
  EXPECT_FALSE(is_hit(cache, {.file = "a"}));
}

TEST(PictureCache, RefusesWhileRequestsHoldTooMuch) {
  PictureCache cache(0, 200);
  const auto get = [&](const char* file) {
    return cache.get({.file = file}, [](const auto&) { return std::vector<std::byte>(100); });
  };
  std::vector held{get("a"), get("b")};
  EXPECT_NE(held[1], nullptr);
  EXPECT_EQ(get("c"), nullptr);
  held.pop_back();
  EXPECT_NE(get("c"), nullptr);
}

}  // namespace
}  // namespace keel::media
