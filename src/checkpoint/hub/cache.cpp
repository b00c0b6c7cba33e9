#include "checkpoint/hub/cache.h"

#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/output_file.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/hub/selection.h"
#include "checkpoint/safetensors.h"

namespace keel::hub {
namespace {

namespace fs = std::filesystem;

std::string read_if_present(const fs::path& path) {
  return fs::is_regular_file(path) ? read_file(path) : "";
}

// A link whose blob is gone does not count.
Names files_in(const fs::path& folder) {
  Names names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(folder));
  }
  return names;
}

std::optional<std::string> missing_weights(const fs::path& folder, const Names& present) {
  if (present.contains(kWeights)) return std::nullopt;
  if (!present.contains(kWeightIndex)) return "the weights";
  for (const std::string& shard : read_shard_names(folder / kWeightIndex)) {
    if (!present.contains(shard)) return shard;
  }
  return std::nullopt;
}

// diffusers fetches the index first, so the small files that every pipeline has are looked for too.
std::optional<std::string> missing_of_pipeline(const fs::path& folder, const Names& present,
                                               const Names& listed, HubFiles files) {
  Names needed = pipeline_settings(listed);
  needed.insert({"scheduler/scheduler_config.json", "tokenizer/tokenizer_config.json"});
  for (const std::string part : kWeightedParts) {
    needed.insert(part + kConfig);
    if (files == HubFiles::no_weights) continue;
    const std::optional<std::string> first = weights_of_part(present, part);
    if (!first) return "the weights in " + part;
    if (!first->ends_with(".json")) continue;
    for (const std::string& shard : read_shard_names(folder / *first)) needed.insert(part + shard);
  }
  for (const std::string& name : needed) {
    if (!present.contains(name)) return name;
  }
  return std::nullopt;
}

Cached expecting(const fs::path& folder, const Names& present, const Names& needed) {
  for (const std::string& name : needed) {
    if (!present.contains(name)) return {folder, name};
  }
  return {folder, std::nullopt, true};
}

bool config_has(const fs::path& folder, std::string_view text) {
  return read_file(folder / kConfig).find(text) != std::string::npos;
}

fs::path temporary_beside(const fs::path& path) {
  return fmt::format("{}.{:x}.tmp", path.string(), std::random_device()());
}

}  // namespace

RepoCache::RepoCache(const fs::path& root, const std::string& model) {
  std::string name = "models--" + model;
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
    name.replace(slash, 1, "--");
  }
  folder_ = root / name;
}

std::optional<Cached> RepoCache::look_up(HubFiles files, const std::string& tag) const {
  std::string commit = read_if_present(folder_ / "refs/main");
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  const fs::path folder = snapshot(commit);
  if (!is_hash(commit) || !fs::is_directory(folder)) return std::nullopt;

  const Names present = files_in(folder);
  if (files == HubFiles::adapter)
    return expecting(folder, present, {kAdapterFiles.begin(), kAdapterFiles.end()});
  const Names listed = parse_cached_tree(read_if_present(folder_ / "trees" / (commit + ".json")));
  if (tag.empty() && present.contains(kPipelineIndex)) {
    const std::optional missing = missing_of_pipeline(folder, present, listed, files);
    return Cached{folder, missing, !missing};
  }
  if (tag.empty() && present.contains(cosyvoice::kMarker))
    return expecting(folder, present, cosyvoice_files(files));
  const bool may_have_safetensors =
      has_safetensors(present) || has_safetensors(listed) ||
      (listed.empty() && present.contains(kConfig) && !fs::exists(absence_mark(commit, kWeights)));
  if (const Names ggufs = gguf_models(present, tag);
      ggufs.size() == 1 && (!tag.empty() || !may_have_safetensors)) {
    const std::string& first = *ggufs.begin();
    for (const std::string& part : gguf::parts_of(first)) {
      if (!present.contains(part)) return Cached{folder / first, part};
    }
    return Cached{folder / first, std::nullopt, true};
  }
  if (const std::optional<std::string> voice = piper_voice(present, tag)) {
    if (!present.contains(*voice + ".json")) return Cached{folder / *voice, *voice + ".json"};
    return Cached{folder / *voice, std::nullopt, true};
  }
  if (!tag.empty()) return Cached{folder, "a single GGUF model for " + tag};

  if (!present.contains(kConfig)) return Cached{folder, kConfig};
  for (const char* name : kSmallFiles) {
    const bool exists = listed.contains(name) || fs::is_symlink(folder / name);
    if (exists && !present.contains(name)) return Cached{folder, name};
  }
  // Keel keeps no listing, and may have fetched only the codec's configuration.
  Names known = listed;
  if (present.contains("speech_tokenizer/config.json"))
    known.insert("speech_tokenizer/model.safetensors");
  for (const std::string& name : rare_files(known, files)) {
    if (!present.contains(name)) return Cached{folder, name};
  }
  if (files == HubFiles::all) {
    if (const auto missing = missing_weights(folder, present)) return Cached{folder, missing};
    for (const char* name : kDraftHeadFiles) {
      if (listed.contains(name) && !present.contains(name)) return Cached{folder, name, true};
    }
  }
  // transformers keeps no listing, and may have fetched the model without its tokenizer. It never
  // fetches the files that say how an encoder pools.
  std::vector<const char*> expected{"tokenizer.json", "tokenizer_config.json"};
  const auto is_unknown = [&](const char* name) {
    return listed.empty() && !present.contains(name) && !fs::exists(absence_mark(commit, name));
  };
  if (config_has(folder, "\"type_vocab_size\"")) {  // only BERT and its kin have token types
    // To guess at the pooling would give other embeddings.
    if (is_unknown(kModules) && !config_has(folder, "ForSequenceClassification")) {
      return Cached{folder, kModules};
    }
    expected.insert(expected.end(), {kModules, kPoolingConfig, kSentenceConfig, kLibraryConfig});
  }
  for (const char* name : expected) {
    if (is_unknown(name)) return Cached{folder, name, true};
  }
  return Cached{folder, std::nullopt, true};
}

fs::path RepoCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

fs::path RepoCache::lock_file(const std::string& hash) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock");
}

fs::path RepoCache::absence_mark(const std::string& commit, const std::string& name) const {
  return folder_ / ".no_exist" / commit / name;
}

void RepoCache::link(const std::string& commit, const std::string& name,
                     const std::string& hash) const {
  const fs::path path = snapshot(commit) / name;
  const fs::path temporary = temporary_beside(path);
  fs::create_directories(path.parent_path());
  std::error_code no_links;
  fs::create_symlink(blob(hash).lexically_relative(path.parent_path()), temporary, no_links);
  if (no_links) fs::copy_file(blob(hash), temporary);
  fs::rename(temporary, path);
}

void RepoCache::mark_absent(const std::string& commit, const std::string& name) const {
  const OutputFile mark(absence_mark(commit, name));
}

void RepoCache::set_main(const std::string& commit) const {
  // Not in refs/, where every file is taken for a branch.
  const OutputFile file(temporary_beside(folder_ / "main"));
  file.write(0, commit);
  fs::create_directories(folder_ / "refs");
  file.publish(folder_ / "refs/main");
}

}  // namespace keel::hub
