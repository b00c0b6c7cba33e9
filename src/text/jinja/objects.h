#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

// The state that changes while a template runs.
namespace keel::jinja {

// Variables, whose names must outlive it. An assignment never reaches an outer scope.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const Value* find(std::string_view name) const;
  void set(std::string_view name, const Value& value);
  // A pointer that expires with the scope. A macro that owned its scope would make a cycle.
  std::weak_ptr<const Scope> watch();

 private:
  const Scope* outer_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope> self_;
};

class Function : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}
  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) const override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

// Namespaces can form cycles and chains of any length, so whoever makes them keeps them all, and
// clears each before dropping any.
class Namespace : public Object {
 public:
  explicit Namespace(Dict attributes);
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const std::string& name) const override;
  void assign(const std::string& name, const Value& value) override;
  void clear() { attributes_.clear(); }

 private:
  Dict attributes_;
  Reservation reservation_;
};

// The `loop` variable, which also drives its loop. As in Jinja, it takes an item only when one is
// needed, so the loop's condition sees what the body has changed.
class Loop : public Object {
 public:
  // What a running loop holds. It is dropped when the loop ends, wherever the variable has gone.
  struct Items {
    Iterator next;
    List taken;
    Reservation reservation;
  };

  explicit Loop(std::weak_ptr<Items> items) : items_(std::move(items)) {}
  std::string_view type_name() const override { return "loop"; }
  Value attribute(const std::string& name) const override;

  std::optional<Value> advance();

 private:
  std::optional<Value> item(std::size_t index) const;
  std::size_t length() const;

  std::weak_ptr<Items> items_;
  std::size_t visited_ = 0;
};

}  // namespace keel::jinja
