#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/hub.h"
#include "checkpoint/hub/listing.h"

namespace keel::hub {

// What the cache holds of a model's main branch.
struct Cached {
  std::filesystem::path path;
  std::optional<std::string> missing;  // A file that is needed, or may be.
  bool usable = false;                 // Nothing is missing for certain.
};

// One model's folder in the cache that huggingface_hub defines. Contents are blobs named by their
// hash, a snapshot is a folder of links to them, and refs/main names the current snapshot.
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& root, const std::string& model);

  // Empty if the model was never fetched. A tag asks for a GGUF file.
  std::optional<Cached> look_up(HubFiles files, const std::string& tag) const;

  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const std::string& hash) const;
  std::filesystem::path lock_file(const std::string& hash) const;

  void link(const std::string& commit, const std::string& name, const std::string& hash) const;
  // Records that the commit has no such file, so that nobody needs to ask again.
  void mark_absent(const std::string& commit, const std::string& name) const;
  void set_main(const std::string& commit) const;

 private:
  std::filesystem::path absence_mark(const std::string& commit, const std::string& name) const;

  std::filesystem::path folder_;
};

}  // namespace keel::hub
