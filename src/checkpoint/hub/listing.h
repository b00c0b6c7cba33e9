#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

// The JSON that tells what a repository holds.
namespace keel::hub {

struct RemoteFile {
  std::string blob;  // The hash under which the cache keeps its contents.
  std::uint64_t size = 0;
};
using Listing = std::map<std::string, RemoteFile>;
using Names = std::set<std::string>;

bool is_hash(std::string_view text);
// True of a relative path that stays inside its folder.
bool is_safe_name(std::string_view name);

// From the hub's replies.
std::string parse_commit(std::string_view reply);
void parse_tree_page(std::string_view reply, Listing& listing);

// From the listing that huggingface_hub keeps in the cache. Empty if it cannot be read.
Names parse_cached_tree(std::string_view text);

// The files that a model.safetensors.index.json names.
Names read_shard_names(const std::string& index_path);

}  // namespace keel::hub
