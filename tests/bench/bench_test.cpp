#include "bench/bench.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "bench/prompts.h"
#include "bench/protocol.h"

namespace keel::bench {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

auto near(double value) { return DoubleNear(value, 1e-9); }

// A request of 100 prompt tokens, sent at time zero, with one token at each of `times`.
Timeline tokens_at(const std::vector<double>& times) {
  Timeline timeline{.prompt_tokens = 100};
  for (const double time : times) {
    timeline.arrivals.push_back({time, static_cast<double>(timeline.arrivals.size() + 1)});
  }
  return timeline;
}

TEST(Statistics, OneRequest) {
  Timeline request = tokens_at({12, 12.1, 12.2, 12.7, 13});
  request.sent = 10;
  EXPECT_THAT(measure({&request, 1}),
              FieldsAre(near(50), Optional(near(4)), near(2), Optional(near(0.2)),
                        Optional(near(0.5)), near(5.0 / 3)));
}

TEST(Statistics, DecodeCountsOnlyWhileAllDecode) {
  // The first stalls while the second prefills, and the second speeds up once it is alone.
  const Timeline requests[] = {tokens_at({1, 1.1, 4, 5, 6}), tokens_at({4, 5, 6, 6.1, 6.25})};
  const Figures figures = measure(requests);
  EXPECT_THAT(figures.prefill_rate, near(200.0 / 4));
  EXPECT_THAT(figures.decode_rate, Optional(near(2)));
  EXPECT_THAT(figures.time_to_first_token, near(2.5));
  EXPECT_THAT(figures.longest_gap, Optional(near(2.9)));
  EXPECT_THAT(figures.output_rate, near(10 / 6.25));
}

TEST(Statistics, SkewWithinAStepDoesNotBiasDecode) {
  std::vector<Timeline> requests;
  for (const double skew : {0.0, 0.01, 0.02, 0.03}) {
    requests.push_back(tokens_at({1 + skew, 2 + skew, 3 + skew}));
  }
  EXPECT_THAT(measure(requests).decode_rate, Optional(near(4)));
}

TEST(Statistics, RequestsThatTakeTurnsHaveNoDecodeRate) {
  for (const double second_starts : {2.99, 3.0, 4.0}) {
    const Timeline requests[] = {tokens_at({1, 2, 3}), tokens_at({second_starts, 5, 6})};
    EXPECT_EQ(measure(requests).decode_rate, std::nullopt) << second_starts;
  }
}

TEST(Statistics, TokensThatArriveTogetherShareTheirPause) {
  const Timeline request{.arrivals = {{1, 1}, {2, 5}, {2.5, 6}}};
  const Figures figures = measure({&request, 1});
  EXPECT_THAT(figures.median_gap, Optional(near(0.25)));
  EXPECT_THAT(figures.longest_gap, Optional(near(1)));
}

TEST(Statistics, OneTokenMeasuresPrefillAlone) {
  const Timeline request = tokens_at({2});
  EXPECT_THAT(measure({&request, 1}),
              FieldsAre(50, std::nullopt, 2, std::nullopt, std::nullopt, 0.5));
}

TEST(Statistics, RoundsGiveTheMedianOfEachFigure) {
  const Figures rounds[] = {
      {1, 9, 5, 1, 7, 30}, {3, 8, 4, std::nullopt, 1, 10}, {8, 1, 9, 2, 2, 20}};
  EXPECT_THAT(median_of(rounds), FieldsAre(3, 8, 5, std::nullopt, 2, 20));
}

// Piece i arrives at time i + 1.
Recording record(const std::vector<std::string>& pieces) {
  Recording reply{.status = 200};
  for (const std::string& piece : pieces) {
    reply.body += piece;
    reply.pieces.push_back({static_cast<double>(reply.pieces.size() + 1), reply.body.size()});
  }
  return reply;
}

std::string event(std::string_view choices, std::string_view usage = "null") {
  return fmt::format("data: {{\"choices\":[{}],\"usage\":{}}}\r\n\r\n", choices, usage);
}

std::string usage(int completion, int prompt = 10, int cached = 0) {
  return fmt::format(
      R"({{"prompt_tokens":{},"completion_tokens":{},"prompt_tokens_details":{{"cached_tokens":{}}}}})",
      prompt, completion, cached);
}

constexpr std::string_view kText = R"({"text":"a"})";
constexpr std::string_view kClose = R"({"text":"","finish_reason":"length"})";

TEST(Protocol, TimesAnEventByItsLastByte) {
  const std::string split = event(kText, usage(1));
  const Recording reply = record({": ping\n\n" + event(kText, usage(0)), split.substr(0, 20),
                                  split.substr(20), event(kText, usage(2)) + event(kText, usage(4)),
                                  event(kClose, usage(4)), "data: [DONE]\n\n"});
  EXPECT_THAT(read_completion(reply, 10, 4),
              FieldsAre(0, 10, ElementsAre(FieldsAre(3, 1), FieldsAre(4, 4)), false));
}

TEST(Protocol, CountsChunksWhereUsageComesOnlyLast) {
  const auto read = [](int tokens) {
    return read_completion(record({event(kText), event(kText), event(kClose, usage(tokens, 11))}),
                           10, tokens);
  };
  EXPECT_THAT(read(2), FieldsAre(0, 11, ElementsAre(FieldsAre(1, 1), FieldsAre(2, 2)), false));
  EXPECT_THAT(
      read(6),
      FieldsAre(0, 11, ElementsAre(FieldsAre(1, 2), FieldsAre(2, 4), FieldsAre(3, 6)), true));
}

TEST(Protocol, OtherWorkThanWasAskedIsAnError) {
  const std::pair<std::string, std::string> failures[] = {
      {event(kText, usage(3)), "gave 3 tokens where 4"},
      {event(kText, usage(5)), "gave 5 tokens where 4"},
      {event(kText, usage(4, 8)), "read 8 of a prompt's 10"},
      {event(kText, usage(4, 10, 8)), "8 of a prompt's tokens in its cache"},
      {event(kText), "reports its usage"},
      {event("", usage(4)), "no tokens"},
      {"data: {\"error\":{\"message\":\"out of\\nmemory\"}}\n\n", "out of memory"},
      {"data: <html>\n\n", "<html>"},
  };
  for (const auto& failure : failures) {
    EXPECT_THAT([&] { read_completion(record({failure.first}), 10, 4); },
                ThrowsMessage<Error>(HasSubstr(failure.second)));
  }
}

TEST(Prompts, FollowTheSeedAndShareNoPrefix) {
  Prompts prompts(7, {100, 599});
  Prompts again(7, {100, 599});
  std::set<Token> first_tokens;
  for (int i = 0; i < 500; ++i) {
    const std::vector<Token> prompt = prompts.next(8);
    EXPECT_EQ(prompt, again.next(8));
    EXPECT_THAT(prompt, testing::Each(testing::AllOf(testing::Ge(100), testing::Le(599))));
    first_tokens.insert(prompt[0]);
  }
  EXPECT_EQ(first_tokens.size(), 500U);
  EXPECT_NE(Prompts(7, {100, 599}).next(8), Prompts(8, {100, 599}).next(8));
}

TEST(Cells, AreThreePositiveNumbers) {
  EXPECT_THAT(parse_cell("1024x512x8"), FieldsAre(1024, 512, 8));
  for (const char* text : {"", "8", "8x8", "8x8x", "8x8x8x8", "8x0x1", "-8x8x1", "8 x8x1",
                           "8x8x5000", "99999999999x1x1"}) {
    EXPECT_THROW(parse_cell(text), Error) << text;
  }
}

}  // namespace
}  // namespace keel::bench
