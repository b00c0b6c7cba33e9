#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "server/routes/pooling.h"

namespace keel::routes {
namespace {

// The query is tokenized with each document, so a short request could ask for hours of that.
constexpr std::size_t kMaxRepeatedBytes = 64 * kMiB;

// `texts` is empty if the documents are not to be returned.
void write_results(JsonWriter& json, std::span<const float> scores, std::size_t most,
                   const std::vector<std::string>& texts) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return std::pair(-scores[index], index); });
  if (most > 0 && most < order.size()) order.resize(most);
  json.key("results").begin_list();
  for (const std::size_t index : order) {
    json.begin_object().field("index", index).field("relevance_score", scores[index]);
    if (!texts.empty()) {
      json.key("document").begin_object().field("text", texts[index]).end_object();
    }
    json.end_object();
  }
  json.end_list();
}

}  // namespace

void rerank(Call& call) {
  PoolingCall pooling(call);
  Fields& fields = call.fields;
  const int most = fields["top_n"].integer(0, std::numeric_limits<int>::max()).value_or(0);
  const bool returns_texts = fields["return_documents"].boolean().value_or(true);
  const std::string query = call.model.prepare("query", fields["query"].text());
  const std::vector<Field> documents = fields["documents"].items(kMaxPoolingInputs);
  if (documents.empty()) refuse("documents", "documents must not be empty");
  if (query.size() * documents.size() > kMaxRepeatedBytes) {
    refuse("query", "query is {} bytes of text, but with {} documents the limit is {}",
           query.size(), documents.size(), kMaxRepeatedBytes / documents.size());
  }

  std::vector<std::string> texts;
  std::size_t text_bytes = 0;
  for (const Field& document : documents) {
    const Field text = document && document.json().is_object() ? document["text"] : document;
    pooling.add_text(text, query);
    if (returns_texts) text_bytes += texts.emplace_back(text.text()).size();
  }
  pooling.start(
      "rerank",
      [most, texts = std::move(texts)](JsonWriter& json, std::span<const float> scores) {
        write_results(json, scores, most, texts);
      },
      text_bytes);
}

}  // namespace keel::routes
