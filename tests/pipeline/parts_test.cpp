#include <gmock/gmock.h>

#include <functional>

#include "pipeline/transcription/alignment.h"
#include "pipeline/transcription/cutter.h"
#include "pipeline/transcription/timestamp_rule.h"
#include "pipeline/transcription/words.h"
#include "sounds.h"

namespace keel::transcription {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatNear;
using testing::IsEmpty;
using testing::Pair;
using testing::Pointwise;

// Where each window that is not silent starts and ends. All together must be the recording.
std::vector<std::pair<double, double>> cut(const std::vector<float>& samples) {
  HeldAudio audio(samples);
  Cutter cutter(audio, 3000);
  std::vector<float> joined;
  std::vector<std::pair<double, double>> spans;
  while (const std::optional<Window> window = cutter.next()) {
    EXPECT_EQ(window->first_frame * 160, std::ssize(joined));
    EXPECT_LE(samples.size() - audio.left.size() - joined.size(), 30 * kRate + 1) << "read ahead";
    joined.insert(joined.end(), window->samples.begin(), window->samples.end());
    if (!window->silent) spans.emplace_back(0.01 * window->first_frame, cutter.seconds());
  }
  EXPECT_TRUE(joined == samples);
  return spans;
}

auto about(double seconds) { return DoubleNear(seconds, 0.1); }

TEST(Cutter, LeavesOneWindowWhole) {
  EXPECT_THAT(cut(sound(30, {{10, 30}})), ElementsAre(Pair(0, 30)));
}

TEST(Cutter, PrefersALongPauseToALaterGapBetweenWords) {
  EXPECT_THAT(cut(sound(40, {{0, 26}, {26.6, 29}, {29.1, 40}}, 1e-3F)),
              ElementsAre(Pair(0, about(26.3)), Pair(about(26.3), 40)));
}

TEST(Cutter, TakesTheLatestOfEqualPauses) {
  EXPECT_THAT(cut(sound(40, {{0, 22}, {22.5, 28}, {28.5, 40}}, 1e-3F)),
              ElementsAre(Pair(0, about(28.25)), Pair(about(28.25), 40)));
}

TEST(Cutter, FillsItsWindowsWhereThereIsNoPause) {
  EXPECT_THAT(cut(sound(59, {{0, 59}})), ElementsAre(Pair(0, about(29.7)), Pair(about(29.7), 59)));
}

TEST(Cutter, SkipsSilenceAtAnyRecordingLevel) {
  for (const float level : {0.3F, 0.001F}) {
    EXPECT_THAT(
        cut(sound(200, {{29.99, 35, level}, {150, 152, level}}, level / 30)),
        ElementsAre(Pair(about(29.7), testing::Lt(60)), Pair(about(149.7), testing::Lt(180))));
  }
}

TEST(Cutter, FindsNothingInSilenceSteadyNoiseOrAClick) {
  EXPECT_THAT(cut(sound(70, {})), IsEmpty());
  EXPECT_THAT(cut(sound(70, {}, 0.02F)), IsEmpty());
  EXPECT_THAT(cut(sound(5, {{2, 2.005}})), IsEmpty());
  EXPECT_THAT(cut(sound(0.001, {{0, 0.001}})), IsEmpty());
}

TEST(TimestampRule, KeepsTextBetweenTimestampsThatNeverFall) {
  const TimestampRule rule(10, {20, 100}, 5);
  const auto after = [&](const std::vector<Token>& tokens) { return rule.after(tokens); };
  const auto none = testing::Truly([](TokenRange range) { return range.first >= range.end; });
  EXPECT_THAT(after({}), FieldsAre(none, FieldsAre(20, 26), false));
  EXPECT_THAT(after({22}), FieldsAre(FieldsAre(0, 20), none, false));
  EXPECT_THAT(after({22, 3}), FieldsAre(FieldsAre(0, 20), FieldsAre(23, 100), true));
  EXPECT_THAT(after({22, 3, 40}), FieldsAre(FieldsAre(10, 20), FieldsAre(40, 100), true));
  EXPECT_THAT(after({22, 3, 40, 40}), FieldsAre(FieldsAre(0, 20), none, false));
  EXPECT_THAT(after({22, 3, 40, 99, 4}), FieldsAre(FieldsAre(0, 20), none, true));
}

TEST(Alignment, StandardizesStepsAndSmoothsRows) {
  // Two rows, so each standardized weight is 1, -1 or, where they are equal, 0.
  const std::vector<float> weights = {9, 9, 1, 9, 1, 1, 7, /**/ 5, 5, 5, 5, 5, 5, 7,  //
                                      2, 2, 2, 2, 2, 2, 7, /**/ 5, 5, 5, 5, 5, 5, 7};
  const std::vector<float> expected = {.5, .5, .5, -.5, -.5, -.5, -.5, -.5, -.5, .5, .5, .5};
  EXPECT_THAT(match_scores({weights, 2, 2, 7}, 6, 3), Pointwise(FloatNear(1e-6F), expected));
}

TEST(Alignment, WarpsAlongTheBestOfAllPaths) {
  std::minstd_rand random;
  for (int trial = 0; trial < 60; ++trial) {
    const int rows = 1 + trial % 5;
    const int steps = 1 + trial % 6;
    std::vector<float> scores(static_cast<std::size_t>(rows) * steps);
    for (float& score : scores) score = std::normal_distribution<float>()(random);
    std::pair<float, std::vector<int>> best{-1e9F, {}};
    const std::function<void(int, int, float, std::vector<int>)> walk =
        [&](int row, int step, float total, std::vector<int> entries) {
          if (row == rows || step == steps) return;
          total += scores[row * steps + step];
          entries.resize(row + 1, step);
          if (row == rows - 1 && step == steps - 1) best = std::max(best, {total, entries});
          walk(row + 1, step, total, entries);
          walk(row, step + 1, total, entries);
          walk(row + 1, step + 1, total, entries);
        };
    walk(0, 0, 0, {});
    EXPECT_EQ(warp(scores, rows), best.second);
  }
}

std::vector<WordSpan> split(const std::vector<std::string>& pieces) { return split_words(pieces); }

TEST(Words, KeepTheirPunctuationButNotItsTime) {
  EXPECT_THAT(split({" \"", "Dash", "wood", "'s", ",", " ill", "-", "dis", "posed", " ?", "\""}),
              ElementsAre(FieldsAre("\"Dashwood's,", 1, 4), FieldsAre("ill-disposed ?\"", 5, 9)));
  EXPECT_THAT(split({" ..."}), IsEmpty());
}

TEST(Words, NeedNoSpacesInScriptsThatHaveNone) {
  EXPECT_THAT(split({"今天", "", "很", "。", "「", "OK", "好"}),
              ElementsAre(FieldsAre("今天", 0, 1), FieldsAre("很。", 1, 3), FieldsAre("「OK", 5, 6),
                          FieldsAre("好", 6, 7)));
  EXPECT_THAT(split({"ด", "ี", "มาก"}), ElementsAre(FieldsAre("ดี", 0, 2), FieldsAre("มาก", 2, 3)));
  EXPECT_THAT(split({" 안", "녕", " 친구"}),
              ElementsAre(FieldsAre("안녕", 0, 2), FieldsAre("친구", 2, 3)));
}

}  // namespace
}  // namespace keel::transcription
