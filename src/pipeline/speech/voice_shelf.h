#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace keel::speech {

// Uploaded voices, a file for each. A voice is the clip as it came, so it suits any model that
// clones. Nothing is held in memory, and threads and processes may share the folder.
class VoiceShelf {
 public:
  static constexpr std::size_t kMostVoices = 1000;
  static constexpr std::size_t kLargestClip = 16 << 20;

  struct Voice {
    std::string clip;
    std::string clip_text;
    std::string consent;  // these two are only kept
    std::string description;
  };

  // In the XDG data folder. Empty if this user has no home.
  static std::filesystem::path usual_folder();
  // Up to 64 lower-case letters, digits, - and _.
  static bool is_name(std::string_view name);

  explicit VoiceShelf(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::vector<std::string> names() const;
  // Throws if its file is damaged, or of a later format.
  std::optional<Voice> find(const std::string& name) const;
  // These two are false if the name is taken, or is not. A crash leaves all of a voice or none.
  bool add(const std::string& name, const Voice& voice) const;
  bool remove(const std::string& name) const;

 private:
  bool has(const std::string& name) const;
  std::filesystem::path file_of(const std::string& name) const;

  std::filesystem::path folder_;
};

// A model's voices: its own, with the default first, and then the uploaded ones if it clones.
struct VoiceList {
  std::vector<std::string> all() const;

  std::vector<std::string> own;
  std::optional<VoiceShelf> shelf;
};

}  // namespace keel::speech
