#include "checkpoint/hub/fetch.h"

#include "base/checked.h"
#include "base/units.h"
#include "checkpoint/hub/output_file.h"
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

  fs::path run(HubFiles files) {
    const std::vector<std::string> ggufs = gguf_files(names_);
    const bool is_gguf = !has_safetensors(names_) && !ggufs.empty();
    fs::path path = is_gguf ? get_gguf(ggufs) : get_folder(files);
    cache_.set_main(commit_);
    return path;
  }

 private:
  fs::path get_gguf(const std::vector<std::string>& ggufs) {
    std::string choices;
    for (const std::string& name : ggufs) choices += (choices.empty() ? "" : ", ") + name;
    require(ggufs.size() == 1, "it has several GGUF files; download one and give its path: {}",
            choices);
    get({ggufs[0]});
    return folder_ / ggufs[0];
  }

  fs::path get_folder(HubFiles files) {
    require(files == HubFiles::no_weights || has_safetensors(names_),
            "it has no {}, {} or GGUF file", kWeights, kWeightIndex);
    require(names_.contains(kConfig), "it has no {}", kConfig);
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

fs::path fetch(RemoteRepo& remote, const RepoCache& cache, HubFiles files) {
  return Fetcher(remote, cache, remote.list_main()).run(files);
}

}  // namespace keel::hub
