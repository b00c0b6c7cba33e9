#include "text/tokenizer/json_models.h"

#include <utility>

#include "base/error.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/word_piece.h"

namespace keel::tokenizer {
namespace {

Token read_token(const Field& spelling, const Vocabulary& vocabulary) {
  const std::optional<Token> token = vocabulary.find(spelling.text());
  if (!token) spelling.expected("in the vocabulary");
  return *token;
}

std::unique_ptr<Model> read_bpe(const Field& node, JsonDocument& document) {
  if (!node["vocab"].is_object()) node["vocab"].expected("an object");
  if (!node["merges"].is_list()) node["merges"].expected("a list");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!node[affix].text_or("").empty()) node[affix].unsupported();
  }
  const Field dropout = node["dropout"];
  require(!dropout || dropout.number() == 0, "{} is not supported", dropout.path());

  Vocabulary vocabulary = document.take_vocabulary();
  BpeOptions options{.byte_fallback = node["byte_fallback"].flag_or(false),
                     .fuse_unknown = node["fuse_unk"].flag_or(false),
                     .ignore_merges = node["ignore_merges"].flag_or(false)};
  if (const Field unknown = node["unk_token"]; !unknown.text_or("").empty()) {
    options.unknown = read_token(unknown, vocabulary);
  }
  const std::vector<Merge> merges = document.merges(vocabulary);
  return make_bpe(std::move(vocabulary), merges, options);
}

std::unique_ptr<Model> read_word_piece(const Field& node, JsonDocument& document) {
  if (!node["vocab"].is_object()) node["vocab"].expected("an object");
  Vocabulary vocabulary = document.take_vocabulary();
  const WordPieceOptions options{.unknown = read_token(node["unk_token"], vocabulary),
                                 .max_characters = node["max_input_chars_per_word"].count(),
                                 .prefix = node["continuing_subword_prefix"].text()};
  return make_word_piece(std::move(vocabulary), options);
}

std::unique_ptr<Model> read_unigram(const Field& node, JsonDocument& document) {
  std::vector<double> scores = document.take_scores();
  if (scores.empty()) node["vocab"].expected("a list of pieces and their scores");
  UnigramOptions options{.byte_fallback = node["byte_fallback"].flag_or(false)};
  if (const Field unknown = node["unk_id"]) {
    if (unknown.count() >= scores.size()) unknown.expected("in the vocabulary");
    options.unknown = unknown.index();
  }
  return make_unigram(document.take_vocabulary(), std::move(scores), options);
}

}  // namespace

std::unique_ptr<Model> read_model(JsonDocument& document) {
  const Field node = document.root()["model"];
  if (!node) node.expected("an object");
  // Old files name no type.
  const char* implied = node["merges"] ? "BPE" : node["vocab"].is_list() ? "Unigram" : "WordPiece";
  const std::string type = node["type"].text_or(implied);
  if (type == "BPE") return read_bpe(node, document);
  if (type == "WordPiece") return read_word_piece(node, document);
  if (type == "Unigram") return read_unigram(node, document);
  node["type"].unsupported();
}

}  // namespace keel::tokenizer
