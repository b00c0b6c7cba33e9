#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/jinja/objects.h"
#include "text/jinja/syntax.h"

namespace keel::jinja {

Value undefined_variable(std::string_view name);

// Evaluates expressions, and keeps the line and the namespaces of a running template.
class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  Value evaluate(const Expression& expression, const Scope& scope);
  // The arguments of a call, filter or test.
  Arguments arguments_of(const Expression& call, const Scope& scope);
  Value make_namespace(const Arguments& arguments);

  // Moves to `line`, one level of recursion deeper.
  [[nodiscard]] Descent enter(int line);
  int line() const { return line_; }

 private:
  Value look_up(const std::string& name, const Scope& scope) const;
  Value collect(const Expression& expression, const Scope& scope);
  Value invoke(const Expression& expression, const Value& subject, const Scope& scope);
  Value combine(const Expression& expression, const Value& first, const Scope& scope);
  bool compare_chain(const Expression& expression, Value left, const Scope& scope);

  int line_ = 1;
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace keel::jinja
