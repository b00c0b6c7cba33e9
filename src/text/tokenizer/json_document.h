#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/json_field.h"
#include "text/tokenizer/merges.h"

namespace keel::tokenizer {

// A parsed file. `model.vocab` and `model.merges` are nearly all of a tokenizer.json, so they go
// straight into flat arrays and are left empty in the tree.
class JsonDocument {
 public:
  JsonDocument(std::string name, std::string_view text);
  ~JsonDocument();

  Field root() const;
  Vocabulary take_vocabulary() { return std::move(vocabulary_); }
  // One for each id, if the vocabulary is a list of scored pieces.
  std::vector<double> take_scores() { return std::move(scores_); }
  std::vector<Merge> merges(const Vocabulary& vocabulary) const;

 private:
  class Reader;
  // Where a merge ends in `merge_text_`, and where its second half begins if it was a pair.
  struct MergeSpan {
    std::size_t end;
    std::optional<std::size_t> middle;
  };

  std::string name_;
  std::unique_ptr<nlohmann::json> tree_;
  Vocabulary vocabulary_;
  std::vector<double> scores_;
  std::string merge_text_;
  std::vector<MergeSpan> merge_spans_;
};

}  // namespace keel::tokenizer
