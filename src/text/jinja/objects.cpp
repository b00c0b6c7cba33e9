#include "text/jinja/objects.h"

#include <limits>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace keel::jinja {
namespace {

constexpr std::size_t kEntryBytes = sizeof(Dict::value_type);

// Its `self` is the loop's index.
constexpr Builtin kCycle{"cycle", "*", [](const Value& self, const Call& call) {
                           const List& choices = call.arguments.positional;
                           require(!choices.empty(), "'cycle' needs something to cycle through");
                           return choices[self.index() % choices.size()];
                         }};

}  // namespace

const Value* Scope::find(std::string_view name) const {
  std::size_t passed = 0;
  const Value* found = nullptr;
  for (const Scope* scope = this; scope && !found; scope = scope->outer_) {
    passed += 1 + scope->variables_.size();
    for (const auto& variable : scope->variables_) {
      if (variable.first == name) found = &variable.second;
    }
  }
  spend(passed * (1 + name.size() / 64) / 32);
  return found;
}

void Scope::set(std::string_view name, const Value& value) {
  spend(1 + variables_.size() * (1 + name.size() / 64) / 32);
  for (auto& variable : variables_) {
    if (variable.first == name) {
      variable.second = value;
      return;
    }
  }
  variables_.emplace_back(name, value);
}

std::weak_ptr<const Scope> Scope::watch() {
  if (!self_) self_ = {std::make_shared<char>(), this};
  return self_;
}

Namespace::Namespace(Dict attributes)
    : attributes_(std::move(attributes)),
      reservation_(sizeof(Namespace) + (attributes_.size() + 1) * kEntryBytes) {}

Value Namespace::attribute(const std::string& name) const {
  // Jinja's sandbox hides names that start with an underscore.
  const Value* value = name.starts_with('_') ? nullptr : find_entry(attributes_, name);
  return value ? *value : Object::attribute(name);
}

void Namespace::assign(const std::string& name, const Value& value) {
  const std::size_t before = attributes_.size();
  set_entry(attributes_, name, value);
  reservation_.grow((attributes_.size() - before) * kEntryBytes);
}

std::optional<Value> Loop::item(std::size_t index) const {
  const std::shared_ptr<Items> items = items_.lock();
  require(items != nullptr, "looking into a loop that has ended is not supported");
  while (items->taken.size() <= index) {
    std::optional<Value> next = items->next();
    if (!next) return std::nullopt;
    items->reservation.grow(sizeof(Value));
    items->taken.push_back(*std::move(next));
  }
  return items->taken[index];
}

std::size_t Loop::length() const {
  item(std::numeric_limits<std::size_t>::max());
  return items_.lock()->taken.size();
}

std::optional<Value> Loop::advance() {
  std::optional<Value> next = item(visited_);
  visited_ += next.has_value();
  return next;
}

Value Loop::attribute(const std::string& name) const {
  if (name == "index") return visited_;
  if (name == "index0") return visited_ - 1;
  if (name == "first") return visited_ == 1;
  if (name == "last") return !item(visited_);
  if (name == "length") return length();
  if (name == "revindex") return length() - visited_ + 1;
  if (name == "revindex0") return length() - visited_;
  if (name == "previtem" && visited_ > 1) return *item(visited_ - 2);
  if (name == "nextitem" && item(visited_)) return *item(visited_);
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "cycle") return kCycle.bind(visited_ - 1);
  require(name != "changed", "'loop.changed' is not supported");
  return Object::attribute(name);
}

}  // namespace keel::jinja
