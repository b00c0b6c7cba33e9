#include "pipeline/transcription/window_job.h"

#include <gmock/gmock.h>

#include <set>

#include "base/error.h"
#include "sounds.h"
#include "text/tokenizer.h"

namespace keel::transcription {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Token kEnd = 300;
constexpr Token kGerman = 303;
constexpr Token kFirstTime = 310;

std::vector<Token> at(double seconds) { return {kFirstTime + static_cast<Token>(seconds * 50)}; }

std::vector<Token> operator+(std::vector<Token> tokens, const std::vector<Token>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

std::vector<Token> operator+(const std::vector<Token>& tokens, std::string_view text) {
  return tokens + std::vector<Token>(text.begin(), text.end());
}

Reply said(const std::vector<Token>& tokens, float mean_logprob = -0.25F) {
  const std::vector<Token> all = tokens + std::vector{kEnd};
  std::vector<float> logprobs(all.size(), mean_logprob);
  logprobs[0] = -9;  // which must not count
  logprobs[1] *= 2;
  return {.choices = {{all, logprobs}}};
}

Reply no_speech(float probability) { return {.prompt = {.logprobs = {{std::log(probability)}}}}; }

auto is_segment(const char* text, double start, double end) {
  return testing::AllOf(testing::Field(&Segment::text, text),
                        testing::Field(&Segment::start, DoubleNear(start, 0.05)),
                        testing::Field(&Segment::end, DoubleNear(end, 0.05)));
}

// Plays the engine's part, for a window that starts 100 s into its recording.
class WindowJobTest : public testing::Test {
 protected:
  void start(double seconds, const std::vector<Burst>& bursts) {
    requests.emplace(settings, *tokenizer, options, 448);
    job.emplace(*requests, log_mel, Window{10'000, sound(seconds, bursts)},
                requests->given_language());
    round = job->start();
  }

  void answer(const Reply& reply, float no_speech_probability = 0.01F) {
    ASSERT_FALSE(round.empty());
    std::vector<Reply> replies = {reply};
    if (round.size() > 1) replies.push_back(no_speech(no_speech_probability));
    round = job->advance(replies);
  }

  std::vector<Segment> segments() {
    EXPECT_TRUE(round.empty());
    return job->take_result().segments;
  }

  Settings settings{.mel_bins = 8,
                    .window_frames = 3000,
                    .median_width = 1,
                    .multilingual = true,
                    .languages = {{"en", "english", 302}, {"de", "german", kGerman}},
                    .end_of_text = kEnd,
                    .start = 301,
                    .translate = 304,
                    .transcribe = 305,
                    .previous_text = 307,
                    .no_speech = 308,
                    .no_timestamps = 309,
                    .timestamps = {kFirstTime, kFirstTime + 1501}};
  Options options{.language = "en"};
  std::unique_ptr<Tokenizer> tokenizer = placeholder_tokenizer(2000);
  media::LogMel log_mel{8};
  std::optional<Requests> requests;
  std::optional<WindowJob> job;
  std::vector<Request> round;
};

TEST_F(WindowJobTest, DecodesTheSameSourceInTheLanguageThatItDetects) {
  options = {.translate = true, .prompt = " a\n"};
  start(5, {{0, 4}});
  const Source probed = *round[0].source;
  EXPECT_EQ(job->spoken_language(), nullptr);
  answer({.choices = {{{kGerman}, {-0.1F}}}});
  EXPECT_EQ(job->spoken_language()->name, "german");
  EXPECT_THAT(round[0].prompt, ElementsAre(307, ' ', 'a', 301, kGerman, 304));
  EXPECT_EQ(round[0].source->content, probed.content);
}

TEST_F(WindowJobTest, TellsAnEnglishOnlyModelNoLanguageAndNoTask) {
  settings.multilingual = false;
  settings.languages.resize(1);
  options = {};
  start(5, {{0, 4}});
  EXPECT_THAT(round[0].prompt, ElementsAre(301));
  EXPECT_EQ(round[0].max_tokens, 447);
  EXPECT_THROW(Requests(settings, *tokenizer, {.translate = true}, 448), InvalidRequest);
  EXPECT_THROW(Requests(settings, *tokenizer, {.language = "de"}, 448), InvalidRequest);
}

TEST_F(WindowJobTest, KeepsSegmentsToTheSound) {
  start(12, {{3, 5}, {8, 12}});
  answer(said(at(0) + " a" + at(5) + at(5) + " b" + at(7) + at(7.5) + " c" + at(14) + at(14) +
              " d" + at(20)));
  EXPECT_THAT(segments(), ElementsAre(is_segment(" a", 103, 105), is_segment(" c", 107.5, 112)));
}

TEST_F(WindowJobTest, GoesOnFromWhereTheModelStopped) {
  start(25, {{0, 4}, {10, 14}, {14.5, 15}});
  answer(said(at(0) + " a" + at(4)));
  answer(said(at(0) + " b" + at(4.5) + at(4.5) + " unfinished"));
  answer(said(at(0) + " c" + at(1)));
  EXPECT_THAT(segments(), ElementsAre(is_segment(" a", 100, 104), is_segment(" b", 109.7, 114.2),
                                      is_segment(" c", 114.2, 115.2)));
}

TEST_F(WindowJobTest, ReadsInHalvesIfOnePhraseTakesAllTheTokens) {
  start(24, {{0, 11}, {12, 24}});
  Reply cut_off = said(at(0) + " endless");
  cut_off.choices[0].tokens.back() = '!';
  answer(cut_off);
  answer(said(at(0) + " a" + at(11)));
  answer(said(at(0.3) + " b" + at(14)));
  const std::vector<Segment> result = segments();
  ASSERT_EQ(result.size(), 2);
  EXPECT_THAT(result[0], is_segment(" a", 100, 111));
  EXPECT_THAT(result[1], is_segment(" b", 112, 124));
}

TEST_F(WindowJobTest, AsksForAPhraseThatTheModelOpenedAndLeftOut) {
  start(28, {{0, 28}});
  const Source source = *round[0].source;
  const std::vector<Token> first = at(0) + " a" + at(24) + at(25);
  answer(said(first));
  EXPECT_EQ(round.at(0).source->content, source.content);
  EXPECT_EQ(round[0].prompt, (std::vector<Token>{301, 302, 305} + first));
  EXPECT_THAT(round[0].banned_first_tokens, ElementsAre(kEnd));
  EXPECT_EQ(round[0].rule->after(std::vector<Token>{'b'}).high.first, at(25)[0] + 1);
  answer(said(std::vector<Token>{} + " b" + at(28)));
  EXPECT_THAT(segments(), ElementsAre(is_segment(" a", 100, 124), is_segment(" b", 125, 128)));
}

TEST_F(WindowJobTest, EncodesThatPhraseAnewIfTheAnswerLoops) {
  start(28, {{0, 28}});
  answer(said(at(0) + " a" + at(25) + at(25)));
  answer(said(std::vector<Token>(100, 'b') + at(28)));
  answer(said(at(0) + " c" + at(3)));
  EXPECT_THAT(segments(), ElementsAre(is_segment(" a", 100, 125), is_segment(" c", 125, 128)));
}

TEST_F(WindowJobTest, RetriesALoopAndAnUnlikelyTextWithoutBeams) {
  options.beams = 2;
  start(5, {{0, 4}});
  EXPECT_TRUE(round[0].beams);
  answer(said(at(0) + std::string(100, 'a') + at(4), -0.01));
  EXPECT_FALSE(round[0].beams);
  EXPECT_EQ(round[0].sampling.temperature, 0.2F);
  answer(said(at(0) + " b" + at(4), -1.5));
  answer({.choices = {said(at(0) + " c" + at(4), -0.9).choices[0],
                      said(at(0) + " d" + at(4), -0.5).choices[0]}});
  const std::vector<Segment> result = segments();
  ASSERT_THAT(result, ElementsAre(is_segment(" d", 100, 104)));
  EXPECT_EQ(result[0].temperature, 0.4);
  EXPECT_EQ(result[0].avg_logprob, -0.5);
}

TEST_F(WindowJobTest, KeepsTheLikeliestTextThatDoesNotLoopIfNoneWillDo) {
  start(5, {{0, 4}});
  std::set<std::uint64_t> seeds;
  for (int i = 0; i < 6; ++i) {
    seeds.insert(round.at(0).sampling.seed);
    answer(i == 0 ? said(at(0) + std::string(100, 'a') + at(4), -0.01)
                  : said(at(0) + std::to_string(i) + at(4), -2 - std::abs(i - 3)));
  }
  EXPECT_EQ(seeds.size(), 6);
  EXPECT_THAT(segments(), ElementsAre(is_segment("3", 100, 104)));
}

TEST_F(WindowJobTest, DoesNotRetryAtATemperatureThatWasAskedFor) {
  options.temperature = 0.5;
  start(5, {{0, 4}});
  answer(said(at(0) + " a" + at(4), -3));
  EXPECT_THAT(segments(), ElementsAre(is_segment(" a", 100, 104)));
}

TEST_F(WindowJobTest, DropsAnUnlikelyTextOrADoubtfulPhraseWhereTheModelHeardNoSpeech) {
  const auto is_kept = [&](std::string_view text, float mean_logprob) {
    start(5, {{0, 4}});
    answer(said(at(0) + text + at(4), mean_logprob), 0.8F);
    return !segments().empty();
  };
  EXPECT_FALSE(is_kept(" a much longer run of other words", -1.2F));
  EXPECT_TRUE(is_kept(" a much longer run of other words", -0.7F));
  EXPECT_FALSE(is_kept(" thanks", -0.7F));
  EXPECT_TRUE(is_kept(" thanks", -0.1F));
}

TEST_F(WindowJobTest, TimesWordsByWhereTheirTokensAttend) {
  options.word_timestamps = true;
  start(4, {{0.5, 2}, {3, 4}});
  answer(said(at(0) + "a b" + at(2) + at(2) + " c" + at(4)));
  ASSERT_THAT(round[0].prompt, ElementsAre(301, 302, 305, 309, 'a', ' ', 'b', ' ', 'c'));
  // The first row that counts is that of <|notimestamps|>, which predicts the first token.
  const std::vector<int> starts = {0, 60, 61, 100, 101, 190, 200};
  std::vector<float> weights(9 * 1500);
  for (int row = 0; row < 6; ++row) {
    std::fill_n(&weights[(3 + row) * 1500 + starts[row]], starts[row + 1] - starts[row], 1);
  }
  answer({.prompt = {.alignment = weights}});
  const std::vector<Segment> result = segments();
  ASSERT_THAT(result, ElementsAre(is_segment("a b", 100.5, 102), is_segment(" c", 103, 103.8)));
  EXPECT_THAT(result[0].words[1], testing::FieldsAre("b", 101.22, 102));
}

}  // namespace
}  // namespace keel::transcription
