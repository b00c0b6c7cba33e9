#include "text/jinja/objects.h"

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

Loop::Loop(Value items, std::weak_ptr<Condition> condition, bool filtered)
    : items_(std::move(items)), condition_(std::move(condition)), filtered_(filtered) {}

bool Loop::reaches(std::size_t index) const {
  if (!filtered_) return index < items_.length();
  while (chosen_.size() <= index && examined_ < items_.length()) {
    const std::shared_ptr<Condition> condition = condition_.lock();
    require(condition != nullptr, "looking ahead in a loop that has ended is not supported");
    const std::size_t candidate = examined_++;
    if ((*condition)(items_.items()[candidate])) chosen_.push_back(candidate);
  }
  return index < chosen_.size();
}

std::size_t Loop::length() const {
  reaches(items_.length());
  return filtered_ ? chosen_.size() : items_.length();
}

const Value& Loop::item(std::size_t index) const {
  return items_.items()[filtered_ ? chosen_[index] : index];
}

bool Loop::advance() {
  if (!reaches(visited_)) return false;
  ++visited_;
  return true;
}

Value Loop::attribute(const std::string& name) const {
  if (name == "index") return visited_;
  if (name == "index0") return visited_ - 1;
  if (name == "first") return visited_ == 1;
  if (name == "last") return !reaches(visited_);
  if (name == "length") return length();
  if (name == "revindex") return length() - visited_ + 1;
  if (name == "revindex0") return length() - visited_;
  if (name == "previtem" && visited_ > 1) return item(visited_ - 2);
  if (name == "nextitem" && reaches(visited_)) return item(visited_);
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "cycle") return kCycle.bind(visited_ - 1);
  require(name != "changed", "'loop.changed' is not supported");
  return Object::attribute(name);
}

}  // namespace keel::jinja
