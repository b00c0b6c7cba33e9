#include "checkpoint/hub/fetch.h"

#include "base/checked.h"
#include "base/output_file.h"
#include "base/units.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/hub/progress.h"
#include "checkpoint/hub/selection.h"
#include "checkpoint/safetensors.h"

namespace keel::hub {
namespace {

namespace fs = std::filesystem;

std::optional<std::uint64_t> size_of(const fs::path& path) {
  std::error_code absent;
  const std::uint64_t size = fs::file_size(path, absent);
  return absent ? std::nullopt : std::optional(size);
}

class Fetcher {
 public:
  Fetcher(RemoteRepo& remote, const RepoCache& cache, RemoteRepo::Revision revision)
      : remote_(remote),
        cache_(cache),
        commit_(std::move(revision.commit)),
        listing_(std::move(revision.listing)),
        folder_(cache.snapshot(commit_)) {
    for (const auto& [name, file] : listing_) names_.insert(name);
  }

  fs::path run(HubFiles files, const std::string& tag) {
    const bool is_gguf = !tag.empty() || (!has_safetensors(names_) && !gguf_models(names_).empty());
    const std::optional<std::string> voice = piper_voice(names_, tag);
    const auto is_marked = [&](const char* file) { return tag.empty() && names_.contains(file); };
    fs::path path = files == HubFiles::adapter      ? get_each(kAdapterFiles)
                    : voice                         ? get_voice(*voice)
                    : is_marked(kPipelineIndex)     ? get_pipeline(files)
                    : is_marked(cosyvoice::kMarker) ? get_cosyvoice(files)
                    : is_gguf                       ? get_gguf(choose_gguf(tag))
                                                    : get_folder(files);
    cache_.set_main(commit_);
    return path;
  }

 private:
  std::string choose_gguf(const std::string& tag) const {
    const Names found = gguf_models(names_, tag);
    if (found.size() == 1) return *found.begin();
    std::string choices;
    for (const std::string& name : found.empty() ? gguf_models(names_) : found) {
      choices += fmt::format("{}{}", choices.empty() ? "" : ", ", gguf::stem_of(name));
    }
    require(!choices.empty(), "it has no GGUF file, and no voice {}.onnx", tag);
    require(!found.empty(), "the name of none of its GGUF models ends with {}: {}", tag, choices);
    fail("it has several GGUF models; choose by the end of a name, as in owner/repo:Q4_0: {}",
         choices);
  }

  fs::path get_gguf(const std::string& first) {
    const std::vector<std::string> parts = gguf::parts_of(first);
    for (const std::string& part : parts) require(names_.contains(part), "it lacks {}", part);
    // Either tells the cache whether the id without a tag means this file too.
    if (has_safetensors(names_) && names_.contains(kConfig)) {
      get_folder(HubFiles::no_weights);
    } else if (!names_.contains(kWeights)) {
      cache_.mark_absent(commit_, kWeights);
    }
    get({parts.begin(), parts.end()});
    return folder_ / first;
  }

  fs::path get_voice(const std::string& name) {
    require(names_.contains(name + ".json"), "it has no {}.json", name);
    get({name, name + ".json"});
    return folder_ / name;
  }

  template <class Files>
  fs::path get_each(const Files& needed) {
    for (const auto& name : needed) require(names_.contains(name), "it has no {}", name);
    get({needed.begin(), needed.end()});
    return folder_;
  }

  fs::path get_cosyvoice(HubFiles files) {
    Names needed = cosyvoice_files(files);
    needed.insert(cosyvoice::kMarker);
    return get_each(needed);
  }

  // With the index last, a snapshot that has it has the other small files.
  fs::path get_pipeline(HubFiles files) {
    get(pipeline_settings(names_));
    get({kPipelineIndex});
    if (files == HubFiles::no_weights) return folder_;
    Names weights;
    for (const std::string part : kWeightedParts) {
      const std::optional<std::string> first = weights_of_part(names_, part);
      if (!first) fail("it has no safetensors in {}", part);
      weights.insert(*first);
      if (!first->ends_with(".json")) continue;
      get({*first});
      for (const std::string& shard : read_shard_names(folder_ / *first))
        weights.insert(part + shard);
    }
    get(weights);
    return folder_;
  }

  fs::path get_folder(HubFiles files) {
    require(files == HubFiles::no_weights || has_safetensors(names_),
            "it has no {}, {} or GGUF file", kWeights, kWeightIndex);
    require(names_.contains(kConfig), "it has no {}", kConfig);
    get(rare_files(names_, files));
    for (const char* name : kSmallFiles) {
      if (names_.contains(name)) {
        get({name});
      } else {
        cache_.mark_absent(commit_, name);
      }
    }
    if (files == HubFiles::no_weights) return folder_;
    for (const char* name : kDraftHeadFiles) {
      if (names_.contains(name)) get({name});
    }
    if (names_.contains(kWeights)) {
      get({kWeights});
    } else {
      cache_.mark_absent(commit_, kWeights);
      get({kWeightIndex});
      get(read_shard_names(folder_ / kWeightIndex));
    }
    return folder_;
  }

  const RemoteFile& listed(const std::string& name) const {
    const auto found = listing_.find(name);
    require(found != listing_.end(), "its index names {}, which it does not have", name);
    const std::string& hash = found->second.blob;
    // The hub masks the hashes of a gated model for those who may not read it.
    require(!hash.starts_with('*'), "it is gated; accept its terms on the hub and set HF_TOKEN");
    require(is_hash(hash), "the hub lists {} under a malformed hash", name);
    return found->second;
  }

  fs::path partial(const RemoteFile& file) const { return cache_.blob(file.blob) += ".incomplete"; }

  void get(const Names& names) {
    Names lacking;
    std::uint64_t bytes = 0;
    for (const std::string& name : names) {
      const RemoteFile& file = listed(name);
      if (size_of(folder_ / name) == file.size) continue;
      lacking.insert(name);
      if (size_of(cache_.blob(file.blob)) == file.size) continue;
      const std::uint64_t held = std::min(size_of(partial(file)).value_or(0), file.size);
      bytes = checked_add(bytes, file.size - held, "the model");
    }
    if (bytes > 0) require_room(bytes);
    for (const std::string& name : lacking) get_one(name, listed(name));
  }

  void require_room(std::uint64_t bytes) const {
    const fs::path blobs = cache_.blob("");
    fs::create_directories(blobs);
    const fs::space_info disk = fs::space(blobs);
    // Some mounts report no size at all.
    require(disk.capacity == 0 || bytes <= disk.available,
            "it needs {} more, but the disk of {} has {} free; make room or set HF_HOME",
            format_bytes(bytes), blobs.string(), format_bytes(disk.available));
  }

  void get_one(const std::string& name, const RemoteFile& file) {
    const OutputFile guard(cache_.lock_file(file.blob));
    guard.lock();
    if (size_of(cache_.blob(file.blob)) != file.size) download(name, file);
    cache_.link(commit_, name, file.blob);
  }

  void download(const std::string& name, const RemoteFile& file) {
    if (size_of(partial(file)) > file.size) fs::remove(partial(file));
    const OutputFile output(partial(file));
    if (const std::uint64_t held = output.size(); held < file.size) {
      Progress progress(name, held, file.size);
      remote_.download(commit_, name, held, file.size,
                       [&](std::uint64_t offset, std::string_view bytes) {
                         output.write(offset, bytes);
                         progress.update(offset + bytes.size());
                       });
    }
    output.publish(cache_.blob(file.blob));
  }

  RemoteRepo& remote_;
  const RepoCache& cache_;
  std::string commit_;
  Listing listing_;
  fs::path folder_;
  Names names_;
};

}  // namespace

fs::path fetch(RemoteRepo& remote, const RepoCache& cache, HubFiles files, const std::string& tag) {
  return Fetcher(remote, cache, remote.list_main()).run(files, tag);
}

}  // namespace keel::hub
