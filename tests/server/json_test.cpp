#include <gmock/gmock.h>

#include <bit>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/json/parse.h"
#include "server/json/writer.h"
#include "server/routes/logprobs.h"

namespace keel {
namespace {

TEST(JsonWriter, EveryKindOfFloatReadsBackToItsBits) {
  // A prime stride visits every exponent, and starts at zero of either sign.
  for (std::uint32_t bits = 0; bits < 0x7F800000; bits += 100003) {
    for (const float value : {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)}) {
      const Json read = Json::parse(JsonWriter().value(value).text());
      ASSERT_TRUE(read.is_number_float());
      ASSERT_EQ(std::bit_cast<std::uint64_t>(read.get<double>()),
                std::bit_cast<std::uint64_t>(double{value}));
    }
  }
}

TEST(JsonWriter, AnyBytesMakeOneLineOfValidJson) {
  std::string text = "é🦊\u0085\u2028\u2029";
  for (int byte = 0; byte < 128; ++byte) text += static_cast<char>(byte);
  const std::string written = JsonWriter().value(text).text();
  EXPECT_EQ(Json::parse(written), text);
  EXPECT_EQ(written.find("\u2028"), std::string::npos);
  EXPECT_EQ(Json::parse(JsonWriter().value("a\xFF-\xC3").text()), "a\uFFFD-\uFFFD");
}

TEST(LogprobWriter, WritesNoInfinityAndKeepsPartsOfCharactersApart) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  const auto tokenizer = placeholder_tokenizer(256);
  const ScoredToken tokens[] = {{'a', 3, Logprobs{kNever, 9, {{0xC3, -1}, {0xC4, -2}, {'b', -3}}}}};
  JsonWriter json;
  LogprobWriter(*tokenizer, false).write_legacy(json, tokens, 2);
  EXPECT_EQ(json.text(), R"({"tokens":["a"],"token_logprobs":[-9999.0],"top_logprobs":)"
                         R"([{"bytes:\\xc3":-1.0,"bytes:\\xc4":-2.0,"a":-9999.0}],)"
                         R"("text_offset":[3]})");
}

TEST(ParseJson, BuildsWhatTheLibraryBuilds) {
  for (const char* text :
       {"null", "[]", "{}",
        "\xEF\xBB\xBF {\r\n\"b\": [1, -2, 3.5, true, {\"c\": {}}], \"a\": \"\\u00e9\"}",
        R"({"a": 1, "b": 2, "a": [3]})", "[18446744073709551615, [[], [null]]]"}) {
    EXPECT_EQ(parse_json(text)->dump(), Json::parse(text).dump());
  }
}

TEST(ParseJson, LimitsTheDepth) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(parse_json(nested(kMaxJsonDepth))->dump(), nested(kMaxJsonDepth));
  EXPECT_THAT([&] { parse_json(nested(kMaxJsonDepth + 1), "arguments"); },
              testing::ThrowsMessage<InvalidRequest>(testing::HasSubstr("arguments is nested")));
}

}  // namespace
}  // namespace keel
