#include "pipeline/transcription/settings.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "media/audio/log_mel.h"
#include "pipeline/transcription/languages.h"

namespace keel::transcription {
namespace {

// For what generation_config.json leaves out. Every Whisper vocabulary ends with the start token,
// the languages, two tasks, three more special tokens, <|notimestamps|> and the timestamps.
constexpr int kTimestamps = 1501;
constexpr int kEnglishOnlyVocabulary = 51864;

void check_features(const Checkpoint& checkpoint, const Settings& settings) {
  using media::LogMel;
  const std::optional<std::string> text = checkpoint.read_text("preprocessor_config.json");
  if (!text) return;
  const std::string origin = checkpoint.path() + "/preprocessor_config.json";
  const std::shared_ptr<const Json> json = parse_json_object(*text, origin);
  const Config config(*json, origin);
  const auto expect = [&](const char* key, int value) {
    if (config.size(key, value) != value) config.reject(key, fmt::format("but must be {}", value));
  };
  expect("feature_size", settings.mel_bins);
  expect("nb_max_frames", settings.window_frames);
  expect("sampling_rate", LogMel::kSampleRate);
  expect("n_fft", LogMel::kFrameSamples);
  expect("hop_length", LogMel::kHop);
}

std::vector<Language> read_languages(const Config& generation, const Settings& settings) {
  const Config listed = generation.section("lang_to_id");
  std::vector<Language> languages;
  Token usual = settings.start + 1;
  for (const auto& [code, name] : kLanguageNames) {
    const std::string key = fmt::format("<|{}|>", code);
    if (listed.empty() ? usual < settings.translate : listed.has(key)) {
      languages.push_back({code, name, listed.index(key, usual)});
    }
    ++usual;
  }
  if (languages.empty()) generation.reject("lang_to_id", "which has none of Whisper's languages");
  return languages;
}

void read_tokens(const Config& model, const Config& generation, Settings& settings) {
  const int vocabulary = model.size("vocab_size");
  const Token last = generation.index("no_timestamps_token_id", vocabulary - kTimestamps - 1);
  settings.end_of_text = model.index("eos_token_id");
  settings.start = model.index("decoder_start_token_id");
  require(settings.end_of_text < last && last + 1 < vocabulary,
          "{}: the vocabulary has no timestamps after its text", model.origin());
  const Config tasks = generation.section("task_to_id");
  settings.translate = tasks.index("translate", last - 5);
  settings.transcribe = tasks.index("transcribe", last - 4);
  settings.previous_text = generation.index("prev_sot_token_id", last - 2);
  settings.no_speech = last - 1;
  settings.no_timestamps = last;
  settings.timestamps = {last + 1, std::min(vocabulary, last + 1 + kTimestamps)};
  settings.multilingual = generation.flag("is_multilingual", vocabulary > kEnglishOnlyVocabulary);
  settings.languages = settings.multilingual ? read_languages(generation, settings)
                                             : std::vector<Language>{{"en", "english"}};

  // Older checkpoints keep these in config.json.
  const auto list = [&](const char* key) {
    return (generation.has(key) ? generation : model).indices(key);
  };
  settings.banned = list("suppress_tokens");
  settings.banned.push_back(settings.no_timestamps);
  settings.banned_first = list("begin_suppress_tokens");
  if (generation.has("max_initial_timestamp_index")) {
    settings.latest_start = generation.index("max_initial_timestamp_index");
  }
}

}  // namespace

const Language* Settings::find_language(std::string_view name) const {
  const auto is = [&](std::string_view known) {
    return std::ranges::equal(name, known, {}, [](unsigned char c) { return std::tolower(c); });
  };
  const auto found = std::ranges::find_if(
      languages, [&](const Language& language) { return is(language.code) || is(language.name); });
  return found == languages.end() ? nullptr : &*found;
}

Settings read_settings(const Checkpoint& checkpoint) {
  const Config model = checkpoint.settings();
  Settings settings{.mel_bins = model.size("num_mel_bins", 80),
                    .window_frames = kFramesPerStep * model.size("max_source_positions", 1500),
                    .median_width = model.size("median_filter_width", 7)};
  if (settings.median_width % 2 == 0) model.reject("median_filter_width", "but must be odd");
  check_features(checkpoint, settings);
  read_tokens(model,
              {checkpoint.generation_config(), checkpoint.path() + "/generation_config.json"},
              settings);
  return settings;
}

}  // namespace keel::transcription
