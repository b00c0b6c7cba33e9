#include "server/json/parse.h"

#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"

namespace keel {
namespace {

// The library's own builder takes quadratic time over an ordered object, and any depth.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(const std::string& field) : field_(field) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return descend(); }
  bool start_array(std::size_t) override { return descend(); }
  bool end_array() override { return add(ascend().values); }

  bool key(string_t& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  // A repeated key keeps its first place and its last value, as in Python.
  bool end_object() override {
    Level level = ascend();
    Json::object_t object;
    Json::object_t::Container& members = object;
    members.reserve(level.keys.size());
    std::unordered_map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < level.keys.size(); ++i) {
      const auto [place, fresh] = places.try_emplace(level.keys[i], members.size());
      if (fresh) members.emplace_back(level.keys[i], nullptr);
      members[place->second].second = std::move(level.values[i]);
    }
    return add(std::move(object));
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    // The library quotes the input, which may be of any length.
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200));
    refuse(field_, "{} is not valid JSON: {}", subject(), reason);
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  std::string subject() const { return field_.empty() ? "the request's body" : field_; }

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool descend() {
    if (std::cmp_greater(open_.size(), kMaxJsonDepth)) {
      refuse(field_, "{} is nested more than {} deep", subject(), kMaxJsonDepth);
    }
    open_.emplace_back();
    return true;
  }

  Level ascend() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level;
  }

  const std::string& field_;
  std::vector<Level> open_ = std::vector<Level>(1);
};

}  // namespace

std::shared_ptr<const Json> parse_json(std::string_view text, const std::string& field) {
  Builder builder(field);
  Json::sax_parse(text, &builder);
  return std::make_shared<Json>(builder.take());
}

}  // namespace keel
