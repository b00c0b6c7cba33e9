#include "text/tokenizer/json_document.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace keel::tokenizer {
namespace {

using Value = nlohmann::json;

// The tokenizers library divides a number's digits by a power of ten, which misses the nearest
// double for a quarter of XLM-R's scores. That last bit decides between equally good splits.
double as_the_library_reads(std::string digits, double nearest) {
  const std::size_t point = digits.find('.');
  if (point == std::string::npos) return nearest;
  digits.erase(point, 1);
  std::uint64_t whole = 0;
  const char* end = digits.data() + digits.size();
  const auto read = std::from_chars(digits.data() + (digits[0] == '-' ? 1 : 0), end, whole);
  if (read.ec != std::errc() || read.ptr != end) return nearest;
  double scale = 1;
  for (std::size_t place = point; place < digits.size(); ++place) scale *= 10;
  return std::copysign(static_cast<double>(whole) / scale, nearest);
}

}  // namespace

// Receives the events of nlohmann's SAX parser.
class JsonDocument::Reader {
 public:
  explicit Reader(JsonDocument& document) : document_(document) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool binary(const Value::binary_t&) { return add(nullptr); }
  bool number_integer(std::int64_t value) { return number(value); }

  bool number_float(double value, const std::string& text) {
    return number(inside_ == Inside::piece ? as_the_library_reads(text, value) : value);
  }

  bool number_unsigned(std::uint64_t value) {
    if (inside_ != Inside::vocabulary || value >= Vocabulary::kMaxSize) return number(value);
    document_.vocabulary_.add(key_, static_cast<std::int64_t>(value));
    return true;
  }

  bool string(const std::string& value) {
    if (inside_ == Inside::piece && ++halves_ == 1) return key(value);
    if (inside_ != Inside::merges && inside_ != Inside::pair) return add(value);
    if (inside_ == Inside::pair && ++halves_ == 2) middle_ = document_.merge_text_.size();
    document_.merge_text_ += value;
    if (inside_ == Inside::merges) end_merge(std::nullopt);
    return true;
  }

  bool key(const std::string& key) {
    key_ = key;
    return true;
  }

  bool start_object(std::size_t) { return open(Value::object()); }
  bool end_object() { return close(); }

  bool start_array(std::size_t) {
    if (inside_ != Inside::merges && inside_ != Inside::pieces) return open(Value::array());
    inside_ = inside_ == Inside::merges ? Inside::pair : Inside::piece;
    halves_ = 0;
    return true;
  }

  bool end_array() {
    if (inside_ != Inside::pair && inside_ != Inside::piece) return close();
    if (halves_ != 2) bad_entry();
    if (inside_ == Inside::pair) {
      end_merge(middle_);
      inside_ = Inside::merges;
    } else {
      document_.vocabulary_.add(key_, std::ssize(document_.scores_));
      document_.scores_.push_back(score_);
      inside_ = Inside::pieces;
    }
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Value::exception&) const {
    fail("{} is not valid JSON at byte {}", document_.name_, position);
  }

 private:
  enum class Inside { tree, vocabulary, pieces, piece, merges, pair };
  static constexpr std::size_t kMaxDepth = 64;

  [[noreturn]] void bad_entry() const {
    require(inside_ != Inside::vocabulary, "{}: the id of '{}' must be a whole number below {}",
            document_.name_, key_, Vocabulary::kMaxSize);
    require(inside_ != Inside::pieces && inside_ != Inside::piece,
            "{}: model.vocab[{}] must be a piece and its score", document_.name_,
            document_.scores_.size());
    fail("{}: model.merges[{}] must be a string or two strings", document_.name_,
         document_.merge_spans_.size());
  }

  void end_merge(std::optional<std::size_t> middle) {
    document_.merge_spans_.push_back({document_.merge_text_.size(), middle});
  }

  Value& place(Value value) {
    if (inside_ != Inside::tree) bad_entry();
    if (open_.empty()) return *document_.tree_ = std::move(value);
    Value& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool add(Value value) {
    place(std::move(value));
    return true;
  }

  template <class Number>
  bool number(Number value) {
    if (inside_ != Inside::piece || ++halves_ != 2) return add(value);
    score_ = static_cast<double>(value);
    return true;
  }

  bool open(Value container) {
    require(open_.size() < kMaxDepth, "{} is nested too deeply", document_.name_);
    Value& placed = place(std::move(container));
    if (open_.size() == 1) in_model_ = key_ == "model" && placed.is_object();
    if (open_.size() == 2 && in_model_) {
      if (key_ == "merges" && placed.is_array()) inside_ = Inside::merges;
      if (key_ == "vocab") {
        require(document_.vocabulary_.size() == 0, "{} has model.vocab twice", document_.name_);
        inside_ = placed.is_array() ? Inside::pieces : Inside::vocabulary;
      }
    }
    open_.push_back(&placed);
    return true;
  }

  bool close() {
    inside_ = Inside::tree;
    open_.pop_back();
    return true;
  }

  JsonDocument& document_;
  std::vector<Value*> open_;
  std::string key_;
  Inside inside_ = Inside::tree;
  bool in_model_ = false;
  int halves_ = 0;
  std::size_t middle_ = 0;
  double score_ = 0;
};

JsonDocument::JsonDocument(std::string name, std::string_view text)
    : name_(std::move(name)), tree_(std::make_unique<Value>()) {
  Reader reader(*this);
  Value::sax_parse(text, &reader);
  require(tree_->is_object(), "{} must hold a JSON object", name_);
}

JsonDocument::~JsonDocument() = default;

Field JsonDocument::root() const { return {tree_.get(), name_ + ":"}; }

std::vector<Merge> JsonDocument::merges(const Vocabulary& vocabulary) const {
  std::vector<Merge> merges;
  merges.reserve(merge_spans_.size());
  std::size_t begin = 0;
  for (const auto& [end, middle] : merge_spans_) {
    const auto rank = static_cast<std::uint32_t>(merges.size());
    const auto text = std::string_view(merge_text_).substr(begin, end - begin);
    if (middle) {
      const std::size_t cut = *middle - begin;
      merges.push_back(make_merge(vocabulary, text.substr(0, cut), text.substr(cut), rank));
    } else if (!text.starts_with("#version")) {
      merges.push_back(parse_merge(vocabulary, text, rank));
    }
    begin = end;
  }
  return merges;
}

}  // namespace keel::tokenizer
