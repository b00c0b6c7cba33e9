#include "pipeline/speech/voice_shelf.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/output_file.h"
#include "checkpoint/config.h"

namespace keel::speech {
namespace {

constexpr int kVoiceFormat = 1;
constexpr const char* kVoiceEnding = ".voice";

}  // namespace

std::filesystem::path VoiceShelf::usual_folder() {
  const char* data = std::getenv("XDG_DATA_HOME");
  if (data != nullptr && *data == '/') return std::filesystem::path(data) / "keel/voices";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == 0) return {};
  return std::filesystem::path(home) / ".local/share/keel/voices";
}

bool VoiceShelf::is_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == name.npos;
}

std::filesystem::path VoiceShelf::file_of(const std::string& name) const {
  return folder_ / (name + kVoiceEnding);
}

bool VoiceShelf::has(const std::string& name) const {
  std::error_code absent;
  return !folder_.empty() && is_name(name) && exists(file_of(name), absent);
}

std::vector<std::string> VoiceShelf::names() const {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, absent)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() == kVoiceEnding && is_name(stem)) names.push_back(stem);
  }
  std::ranges::sort(names);
  return names;
}

std::optional<VoiceShelf::Voice> VoiceShelf::find(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const std::string origin = "the stored voice " + name;
  const std::shared_ptr<const Json> json = parse_json_object(read_file(file_of(name)), origin);
  const Config stored(*json, origin);
  if (stored.size("version") > kVoiceFormat) stored.reject("version", "which needs a later Keel");
  std::optional<std::string> clip = decode_base64(stored.text("audio"));
  if (!clip) fail("{} is damaged: its audio is not base64", origin);
  return Voice{*std::move(clip), stored.text("ref_text", ""), stored.text("consent", ""),
               stored.text("speaker_description", "")};
}

bool VoiceShelf::add(const std::string& name, const Voice& voice) const {
  require(!folder_.empty(), "there is no home folder to keep voices in: give --voices-dir");
  require(is_name(name), "a voice cannot be stored under that name");
  const OutputFile guard(folder_ / ".lock");
  guard.lock();
  if (has(name)) return false;
  if (names().size() >= kMostVoices)
    refuse("name", "there are {} uploaded voices, which is the limit", kMostVoices);
  const Json stored{{"version", kVoiceFormat},
                    {"ref_text", voice.clip_text},
                    {"consent", voice.consent},
                    {"speaker_description", voice.description},
                    {"audio", encode_base64(voice.clip)}};
  // A crash may have left one.
  const std::filesystem::path draft = folder_ / (name + ".incomplete");
  std::filesystem::remove(draft);
  const OutputFile file(draft);
  file.write(0, stored.dump());
  file.publish(file_of(name));
  return true;
}

bool VoiceShelf::remove(const std::string& name) const {
  return has(name) && std::filesystem::remove(file_of(name));
}

std::vector<std::string> VoiceList::all() const {
  std::vector<std::string> names = own;
  if (!shelf) return names;
  for (std::string& name : shelf->names()) {
    if (std::ranges::count(own, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace keel::speech
