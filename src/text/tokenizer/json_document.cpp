#include "text/tokenizer/json_document.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace keel::tokenizer {

using Value = nlohmann::json;

Field::Field(const Value* value, std::string path)
    : value_(value && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

bool Field::is_text() const { return value_ && value_->is_string(); }
bool Field::is_list() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }

void Field::expected(std::string_view what) const { fail("{} must be {}", path_, what); }

Field Field::operator[](const std::string& key) const {
  std::string path = path_ + (path_.ends_with(':') ? ' ' : '.') + key;
  if (!value_) return {nullptr, std::move(path)};
  if (!is_object()) expected("an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? nullptr : &*found, std::move(path)};
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!value_) return items;
  if (!is_list()) expected("a list");
  for (const Value& item : *value_) {
    items.emplace_back(&item, fmt::format("{}[{}]", path_, items.size()));
  }
  return items;
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> keys;
  if (!value_) return keys;
  if (!is_object()) expected("an object");
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

const std::string& Field::text() const {
  if (!is_text()) expected("a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::text_or(std::string_view fallback) const {
  return value_ ? text() : std::string(fallback);
}

bool Field::flag_or(bool fallback) const {
  if (value_ && !value_->is_boolean()) expected("true or false");
  return value_ ? value_->get<bool>() : fallback;
}

double Field::number() const {
  if (!value_ || !value_->is_number()) expected("a number");
  return value_->get<double>();
}

Token Field::index() const {
  if (!value_ || !value_->is_number_unsigned() || number() >= Vocabulary::kMaxSize) {
    expected(fmt::format("a whole number below {}", Vocabulary::kMaxSize));
  }
  return value_->get<Token>();
}

// Receives the events of nlohmann's SAX parser.
class JsonDocument::Reader {
 public:
  explicit Reader(JsonDocument& document) : document_(document) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool binary(const Value::binary_t&) { return add(nullptr); }

  bool number_unsigned(std::uint64_t value) {
    if (inside_ != Inside::vocabulary || value >= Vocabulary::kMaxSize) return add(value);
    document_.vocabulary_.add(key_, static_cast<std::int64_t>(value));
    return true;
  }

  bool string(const std::string& value) {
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

  bool start_object(std::size_t) { return open(Value::object(), "vocab", Inside::vocabulary); }
  bool end_object() { return close(); }

  bool start_array(std::size_t) {
    if (inside_ != Inside::merges) return open(Value::array(), "merges", Inside::merges);
    inside_ = Inside::pair;
    halves_ = 0;
    return true;
  }

  bool end_array() {
    if (inside_ != Inside::pair) return close();
    if (halves_ != 2) bad_merge();
    end_merge(middle_);
    inside_ = Inside::merges;
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Value::exception&) const {
    fail("{} is not valid JSON at byte {}", document_.name_, position);
  }

 private:
  enum class Inside { tree, vocabulary, merges, pair };
  static constexpr std::size_t kMaxDepth = 64;

  [[noreturn]] void bad_merge() const {
    fail("{}: model.merges[{}] must be a string or two strings", document_.name_,
         document_.merge_spans_.size());
  }

  void end_merge(std::optional<std::size_t> middle) {
    document_.merge_spans_.push_back({document_.merge_text_.size(), middle});
  }

  Value& place(Value value) {
    require(inside_ != Inside::vocabulary, "{}: the id of '{}' must be a whole number below {}",
            document_.name_, key_, Vocabulary::kMaxSize);
    if (inside_ != Inside::tree) bad_merge();
    if (open_.empty()) return *document_.tree_ = std::move(value);
    Value& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool add(Value value) {
    place(std::move(value));
    return true;
  }

  bool open(Value container, std::string_view flat_key, Inside flat) {
    require(open_.size() < kMaxDepth, "{} is nested too deeply", document_.name_);
    Value& placed = place(std::move(container));
    if (open_.size() == 1) in_model_ = key_ == "model" && placed.is_object();
    if (open_.size() == 2 && in_model_ && key_ == flat_key) inside_ = flat;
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
