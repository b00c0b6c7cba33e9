#include "checkpoint/hub/listing.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace keel::hub {
namespace {

using Value = nlohmann::json;

Value parse(std::string_view text) { return Value::parse(text, nullptr, false); }

// Null if `object` lacks the key, or is no object.
const Value& member(const Value& object, const char* key) {
  static const Value absent;
  return object.contains(key) ? object[key] : absent;
}

std::string text_of(const Value& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_safe_name(std::string_view name) {
  if (name.empty() || std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; })) {
    return false;
  }
  const std::filesystem::path path(name);
  return path.is_relative() && std::none_of(path.begin(), path.end(), [](const auto& part) {
           return part.empty() || part == "." || part == "..";
         });
}

std::string parse_commit(std::string_view reply) {
  std::string commit = text_of(member(parse(reply), "sha"));
  require(is_hash(commit), "the server's reply names no commit; is HF_ENDPOINT a model hub?");
  return commit;
}

void parse_tree_page(std::string_view reply, Listing& listing) {
  const Value entries = parse(reply);
  require(entries.is_array(), "the hub's list of files is malformed");
  for (const Value& entry : entries) {
    if (text_of(member(entry, "type")) != "file") continue;
    const Value& contents = member(entry, "lfs").is_object() ? entry["lfs"] : entry;
    const Value& size = member(contents, "size");
    require(size.is_number_unsigned(), "the hub's list of files lacks a size");
    listing[text_of(member(entry, "path"))] = {text_of(member(contents, "oid")),
                                               size.get<std::uint64_t>()};
  }
}

Names parse_cached_tree(std::string_view text) {
  const Value tree = parse(text);
  Names names;
  if (member(tree, "format_version") != 1 || !member(tree, "files").is_object()) return names;
  for (const auto& file : tree["files"].items()) names.insert(file.key());
  return names;
}

Names read_shard_names(const std::string& index_path) {
  const Value index = parse(read_file(index_path));
  const Value& weights = member(index, "weight_map");
  require(weights.is_object(), "{} is not a JSON object with a weight_map", index_path);
  Names shards;
  for (const Value& shard : weights) shards.insert(text_of(shard));
  require(std::ranges::all_of(shards, is_safe_name), "{} names a file outside the model's folder",
          index_path);
  return shards;
}

}  // namespace keel::hub
