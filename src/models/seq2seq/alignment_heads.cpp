#include "models/seq2seq/alignment_heads.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "checkpoint/config.h"

namespace keel::models {
namespace {

constexpr const char* kKey = "alignment_heads";

bool is_pair(const Json& item) {
  return item.is_array() && item.size() == 2 && item[0].is_number_unsigned() &&
         item[1].is_number_unsigned();
}

}  // namespace

std::vector<layers::HeadPlace> read_alignment_heads(const Checkpoint& checkpoint) {
  const Config generation(checkpoint.generation_config(),
                          checkpoint.path() + "/generation_config.json");
  if (!generation.has(kKey)) return {};
  const std::size_t layers = checkpoint.settings().size("decoder_layers");
  const std::size_t heads = checkpoint.settings().size("decoder_attention_heads");
  const Json& list = checkpoint.generation_config().at(kKey);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_pair)) {
    generation.reject(kKey, "but must be a list of [layer, head] pairs");
  }
  std::vector<layers::HeadPlace> places;
  for (const Json& pair : list) {
    if (pair[0].get<std::size_t>() >= layers || pair[1].get<std::size_t>() >= heads) {
      log::warning("{}: {} has {}, which the decoder lacks, so there are no word timestamps",
                   generation.origin(), kKey, pair.dump());
      return {};
    }
    places.push_back({pair[0].get<int>(), pair[1].get<int>()});
    if (places.size() > layers * heads) generation.reject(kKey, "which is more than all heads");
  }
  return places;
}

}  // namespace keel::models
