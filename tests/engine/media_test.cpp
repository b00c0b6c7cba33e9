#include "engine/check_request.h"
#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;
using engine::Axes;
using engine::History;
using testing::HasSubstr;

using MediaTest = QuietTest;

Request show(int length, std::vector<Media> pictures, int max_tokens = 3) {
  Request request = ask(toy_prompt(length), max_tokens);
  request.media = std::move(pictures);
  return request;
}

TEST_F(MediaTest, AKeyCoversAPictureFromItsFirstTokenOn) {
  const auto key = [](int page, const std::vector<Media>& pictures) {
    return History(toy_prompt(64), "", {}, pictures).key_of_page(page);
  };
  const Media picture = toy_picture(31, 2, 3);
  EXPECT_EQ(key(0, {picture}), key(0, {}));
  EXPECT_EQ(key(1, {toy_picture(32, 2, 3)}), key(1, {}));
  for (const int page : {1, 3}) {
    EXPECT_EQ(key(page, {picture}), key(page, {toy_picture(31, 2, 3)}));
    EXPECT_NE(key(page, {picture}), key(page, {}));
    for (const Media& other :
         {toy_picture(30, 2, 3), toy_picture(31, 3, 2), toy_picture(31, 2, 3, 1)}) {
      EXPECT_NE(key(page, {picture}), key(page, {other}));
    }
  }
}

TEST_F(MediaTest, TextGoesOnFromAPicturesLongerSide) {
  const std::vector pictures{toy_picture(1, 2, 3), toy_picture(8, 2, 1)};
  const History history(toy_prompt(10), "", {}, pictures);
  const Axes expected[] = {{0, 0, 0}, {1, 1, 1}, {1, 1, 2}, {1, 1, 3}, {1, 2, 1}, {1, 2, 2},
                           {1, 2, 3}, {4, 4, 4}, {5, 5, 5}, {5, 6, 5}, {7, 7, 7}, {8, 8, 8}};
  for (int position = 0; position < std::ssize(expected); ++position) {
    EXPECT_EQ(history.axes_of(position), expected[position]) << position;
  }
}

TEST_F(MediaTest, EachPictureIsEncodedOnceHoweverStepsCutIt) {
  for (const int max_rows : {7, 64, 100, 1000}) {
    Toy toy({.layers = {slot, paged},
             .extras = {.max_picture_tokens = 150},
             .two_lanes = max_rows >= 64,
             .max_rows = max_rows});
    std::map<RequestId, Request> requests;
    for (int i = 0; i < 3; ++i) {
      const Request request =
          show(230, {toy_picture(0, 2, 3, i), toy_picture(6, 3, 3, i), toy_picture(80, 10, 15, i)});
      requests[toy.driver.add(request)] = request;
    }
    toy.driver.finish();
    for (const auto& [id, request] : requests) {
      EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(request));
    }
    EXPECT_EQ(toy.model.pictures_encoded, 9) << max_rows;
  }
}

TEST_F(MediaTest, OnlyPicturesThatReachPastAPrefixHitAreEncoded) {
  Toy toy({.extras = {.max_picture_tokens = 30}});
  const Media early = toy_picture(3, 4, 5);
  EXPECT_EQ(toy.run(show(60, {early, toy_picture(40, 3, 6)})), 0);
  EXPECT_EQ(toy.run(show(60, {early, toy_picture(40, 3, 6)})), 48);
  EXPECT_EQ(toy.model.pictures_encoded, 2 + 1);
  EXPECT_EQ(toy.run(show(60, {early, toy_picture(40, 3, 6, 1)})), 32);
  EXPECT_EQ(toy.run(show(60, {early})), 32);
  EXPECT_EQ(toy.model.pictures_encoded, 2 + 1 + 1);
}

TEST_F(MediaTest, AnUrgentPictureMayComeBetweenAnothersChunks) {
  Toy toy({.extras = {.max_picture_tokens = 30}, .max_rows = 16});
  const Request slow = show(40, {toy_picture(2, 5, 6)});
  const RequestId id = toy.driver.add(slow);
  toy.driver.step();
  Request urgent = show(40, {toy_picture(2, 5, 6, 1)});
  urgent.priority = -1;
  toy.run(urgent);
  EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(slow));
}

TEST_F(MediaTest, PicturesThatCannotBePlacedAreRefused) {
  const Toy toy({.extras = {.max_picture_tokens = 12}});
  const auto refusal = [](const Toy& server, std::vector<Media> pictures) -> std::string {
    try {
      engine::check_request(show(20, std::move(pictures)), server.model, 100);
      return "none";
    } catch (const InvalidRequest& error) {
      return error.what();
    }
  };
  EXPECT_EQ(refusal(toy, {toy_picture(0, 2, 4), toy_picture(8, 3, 4)}), "none");
  EXPECT_THAT(refusal(Toy(), {toy_picture(0, 1, 1)}), HasSubstr("takes none"));
  const std::pair<std::vector<Media>, const char*> faults[] = {
      {{toy_picture(0, 13, 1)}, "has 13 tokens, but the limit is 12"},
      {{toy_picture(0, 1 << 16, 1 << 16)}, "the limit is 12"},
      {{toy_picture(0, -1, -1)}, "is empty"},
      {{Media{}}, "is empty"},
      {{toy_picture(-1, 1, 1)}, "picture 1 must lie inside"},
      {{toy_picture(9, 3, 4)}, "picture 1 must lie inside"},
      {{toy_picture(0, 2, 4), toy_picture(7, 1, 1)}, "picture 2 must lie inside"},
  };
  for (const auto& [pictures, message] : faults) {
    EXPECT_THAT(refusal(toy, pictures), HasSubstr(message));
  }
}

}  // namespace
}  // namespace keel::test
