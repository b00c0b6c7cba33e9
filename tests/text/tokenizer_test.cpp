#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "fixtures.h"
#include "text/tokenizer/formats.h"

namespace keel::tokenizer {
namespace {

using testing::ElementsAre;

// The merges come before the vocabulary, and in both spellings.
constexpr const char* kFile = R"({
  "added_tokens": [{"id": 10, "content": "</s>", "special": true}],
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
  "model": {
    "type": "BPE", "byte_fallback": true, "unk_token": "<unk>",
    "merges": ["a b", ["▁", "ab"]],
    "vocab": {"<unk>": 0, "<s>": 1, "▁": 2, "a": 3, "b": 4, "ab": 5, "▁ab": 6,
              "<0xC3>": 7, "<0xA9>": 8, "<0x0A>": 9}},
  "post_processor": {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [1]}}},
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"}, {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})";

constexpr const char* kMetadata = R"({
  "tokenizer.ggml.model": "llama",
  "tokenizer.ggml.tokens": ["<unk>", "<s>", "▁", "a", "b", "ab", "ba", "[PAD7]", "<tool>"],
  "tokenizer.ggml.token_type": [2, 3, 1, 1, 1, 1, 1, 5, 4],
  "tokenizer.ggml.scores": [0, 0, 0, 0, 0, -2.0, -1.0, 0, 0],
  "tokenizer.ggml.bos_token_id": 1})";

Json patched(const char* base, const char* patch) {
  Json value = Json::parse(base);
  value.merge_patch(Json::parse(patch));
  return value;
}

std::unique_ptr<Tokenizer> from_json(const char* patch = "{}") {
  return make_tokenizer(read_json_files({patched(kFile, patch).dump()}));
}

std::unique_ptr<Tokenizer> from_gguf(const char* patch = "{}") {
  return make_tokenizer(read_gguf(patched(kMetadata, patch)).value());
}

std::string decode(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  return tokenizer.decode(tokens, true);
}

TEST(Tokenizer, EncodesAndDecodes) {
  const auto tokenizer = from_json();
  EXPECT_EQ(tokenizer->size(), 11);
  EXPECT_THAT(tokenizer->encode("ab é?</s>ab", true), ElementsAre(1, 6, 2, 7, 8, 0, 10, 5));
  EXPECT_THAT(tokenizer->encode({}, true), ElementsAre(1));
  EXPECT_EQ(decode(*tokenizer, {6, -1, 2, 7, 8, 10, 11, 5}), "ab éab");
  EXPECT_EQ(tokenizer->bytes_of(6) + tokenizer->bytes_of(7) + tokenizer->bytes_of(99), " ab\xC3");
  EXPECT_EQ(tokenizer->spelling_of(6), "▁ab");
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const auto tokenizer = from_json();
  for (const char* text : {"a\xC3", "\x80", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THROW(tokenizer->encode(text, false), InvalidRequest);
  }
}

TEST(Tokenizer, RefusesAnInputThatItCannotLayOut) {
  const auto tokenizer = from_json();
  EXPECT_THAT(tokenizer->encode_input("ab", {}, 1).tokens, ElementsAre(1));
  expect_error([&] { tokenizer->encode_input("ab", {}, 0); }, "no room for the 1 special");
  expect_error([&] { tokenizer->encode_input("a", "b", {}); }, "no template for a pair");
}

TEST(Tokenizer, ContextKeepsTheNextSpaceAndLeavesOutItsOwnBytes) {
  const auto tokenizer = from_json();
  const auto stream = tokenizer->detokenizer(std::vector<Token>{3, 9, 7}, true);
  EXPECT_EQ(stream->push(8), "");
  EXPECT_EQ(stream->push(6), "é ab");
  EXPECT_EQ(stream->push(7), "");
  EXPECT_EQ(stream->finish(), "\uFFFD");
}

TEST(Tokenizer, StripsTheEndOfAFusedText) {
  const auto tokenizer = from_json(R"({"decoder": {"decoders": [
      {"type": "Fuse"}, {"type": "Strip", "content": "▁", "start": 0, "stop": 2}]}})");
  EXPECT_EQ(decode(*tokenizer, {3, 2, 2, 4, 2, 2, 2}), "a▁▁b▁");
}

TEST(Tokenizer, IsSharedBetweenThreads) {
  const auto tokenizer = from_json(R"({"pre_tokenizer": {"type": "Whitespace"}})");
  const auto check = [&](const char* text, const std::vector<Token>& expected) {
    for (int i = 0; i < 2000; ++i) ASSERT_EQ(tokenizer->encode(text, false), expected);
  };
  const std::jthread other([&] { check("a b ab", {3, 4, 5}); });
  check("  abab a", {5, 5, 3});
}

TEST(Tokenizer, NamesWhatIsWrongWithAFile) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"model": null})", "model must be an object"},
      {R"({"model": {"type": "WordLevel"}})", "'WordLevel' is not supported"},
      {R"({"model": {"type": null, "merges": null}})", "max_input_chars_per_word must be a whole"},
      {R"({"model": {"type": "WordPiece", "unk_token": "?"}})", "unk_token must be in the vocab"},
      {R"({"model": {"type": "WordPiece", "vocab": []}})", "vocab must be an object"},
      {R"({"model": {"type": "Unigram"}})", "vocab must be a list of pieces"},
      {R"({"model": {"type": "Unigram", "vocab": []}})", "vocab must be a list of pieces"},
      {R"({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}})", "unk_id must be in"},
      {R"({"model": {"vocab": [["a", -1], ["b"]]}})", "vocab[1] must be a piece and its score"},
      {R"({"model": {"vocab": [["a", "b"]]}})", "vocab[0] must be a piece"},
      {R"({"model": {"vocab": [[1, 1]]}})", "vocab[0] must be a piece"},
      {R"({"model": {"vocab": [["a", 1, 1]]}})", "vocab[0] must be a piece"},
      {R"({"model": {"vocab": [["a", null]]}})", "vocab[0] must be a piece"},
      {R"({"model": {"vocab": ["a"]}})", "vocab[0] must be a piece"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"unk_token": "?"}})", "unk_token must be in the vocabulary"},
      {R"({"model": {"fuse_unk": 1}})", "fuse_unk must be true or false"},
      {R"({"model": {"vocab": {"x": -1}}})", "the id of 'x'"},
      {R"({"model": {"vocab": {"x": 4000000000}}})", "the id of 'x'"},
      {R"({"model": {"vocab": {"x": [1]}}})", "the id of 'x'"},
      {R"({"model": {"merges": ["b a"]}})", "needs the token 'ba'"},
      {R"({"model": {"merges": ["a b c"]}})", "not two tokens"},
      {R"({"model": {"merges": ["a b", ["a"]]}})", "merges[1] must be"},
      {R"({"model": {"merges": [[["a"], "b"]]}})", "merges[0] must be"},
      {R"({"normalizer": {"type": "Nmt"}})", "normalizer.type 'Nmt'"},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}})", "must be base64"},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": ""}})", "character map"},
      {R"({"normalizer": {"type": "Sequence"}})", "normalizers must be a list"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "'UnicodeScripts'"},
      {R"({"pre_tokenizer": {"replacement": ""}})", "one character"},
      {R"({"pre_tokenizer": {"prepend_scheme": "last"}})", "'last'"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}})", "not valid"},
      {R"({"post_processor": {"type": "Other"}})", "'Other'"},
      {R"({"post_processor": {"single": []}})", "holds the text once"},
      {R"({"post_processor": {"special_tokens": {"<s>": {"ids": [11]}}}})", "outside the vocab"},
      {R"({"decoder": {"decoders": [{"type": "CTC"}]}})", "decoders[0].type 'CTC'"},
      {R"({"decoder": {"decoders": [{"type": "Fuse"}, {"type": "ByteLevel"}]}})", "fused"},
      {R"({"decoder": {"decoders": [{"type": "Fuse"}, {"type": "WordPiece"}]}})", "fused"},
      {R"({"added_tokens": [{"id": 10}]})", "added_tokens[0].content must be a string"},
  };
  for (const auto& entry : cases) expect_error([&] { from_json(entry.first); }, entry.second);

  expect_error([] { read_json_files({"[]"}); }, "must hold a JSON object");
  expect_error([] { read_json_files({std::string(100'000, '[')}); }, "nested too deeply");
  expect_error([] { read_json_files({kFile, "{"}); }, "tokenizer_config.json is not valid JSON");
}

// Under the sanitizers, this looks for anything but a clean refusal.
TEST(Tokenizer, ADamagedFileLoadsOrGivesAnError) {
  std::mt19937 random(1);
  const std::string_view noise = "\"[]{},:0159- ab";
  int loaded = 0;
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string file = kFile;
    file[random() % file.size()] = noise[random() % noise.size()];
    try {
      const auto tokenizer = make_tokenizer(read_json_files({file}));
      ASSERT_TRUE(is_utf8(decode(*tokenizer, tokenizer->encode("ab é\n?</s> ba", true))));
      ++loaded;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(std::min(loaded, refused), 100);
}

TEST(GgufTokenizer, MergesByScoreAndThenLeftmost) {
  EXPECT_THAT(from_gguf()->encode("aba<tool>?", true), ElementsAre(1, 2, 3, 6, 8, 2, 0));
  EXPECT_THAT(from_gguf(R"({"tokenizer.ggml.scores": null})")->encode("aba", false),
              ElementsAre(2, 5, 3));
  EXPECT_EQ(decode(*from_gguf(), {1, 2, 3, 7, 8}), "a<tool>");
  EXPECT_FALSE(read_gguf(Json::object()));
}

TEST(GgufTokenizer, NamesWhatIsWrongWithTheMetadata) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"tokenizer.ggml.model": "t5"})", "model 't5' is not supported"},
      {R"({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "jais"})", "pre 'jais'"},
      {R"({"tokenizer.ggml.model": "gpt2"})", "merges must be a list"},
      {R"({"tokenizer.ggml.tokens": []})", "tokens is empty"},
      {R"({"tokenizer.ggml.tokens": [1]})", "tokens must hold UTF-8 text"},
      {R"({"tokenizer.ggml.scores": [0]})", "1 entries for 9 tokens"},
      {R"({"tokenizer.ggml.token_type": [1, 1, 1, 1, 1, 1, 1, 1, 7]})", "unknown type 7"},
      {R"({"tokenizer.ggml.eos_token_id": 9})", "outside the vocabulary"},
      {R"({"tokenizer.ggml.add_eos_token": true})", "eos_token_id is missing"},
  };
  for (const auto& entry : cases) expect_error([&] { from_gguf(entry.first); }, entry.second);
}

TEST(PlaceholderTokenizer, ReadsBytesAndNamesTheRest) {
  const auto tokenizer = placeholder_tokenizer(300);
  EXPECT_THAT(tokenizer->encode("a é", true), ElementsAre('a', ' ', 0xC3, 0xA9));
  EXPECT_EQ(decode(*tokenizer, {0xC3, 0xA9, 299, 300}), "é t299");
  EXPECT_THAT(placeholder_tokenizer(64)->encode("1a", true), ElementsAre('1', 0));
}

}  // namespace
}  // namespace keel::tokenizer
