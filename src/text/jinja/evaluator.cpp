#include "text/jinja/evaluator.h"

#include <array>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace keel::jinja {

namespace {

using Form = Expression::Kind;

void pass_named(const std::string& name, const Value& value, Arguments& arguments) {
  spend((1 + name.size() / 64) * (1 + arguments.named.size()));
  for (const auto& earlier : arguments.named) {
    require(earlier.first != name, "the argument '{:.80}' is given twice", name);
  }
  arguments.named.emplace_back(name, value);
}

void pass(const std::string& label, const Value& value, Arguments& arguments) {
  if (label.empty()) {
    arguments.positional.push_back(value);
  } else if (label == "*") {
    for (Value& item : value.iterate()) arguments.positional.push_back(std::move(item));
    check_item_count(arguments.positional.size());
  } else if (label == "**") {
    for (const auto& [name, item] : value.entries()) pass_named(name.text(), item, arguments);
  } else {
    pass_named(label, value, arguments);
  }
}

}  // namespace

Value undefined_variable(std::string_view name) {
  return Value::undefined(std::string("'").append(name).append("' is undefined"));
}

Evaluator::~Evaluator() {
  for (const auto& made : namespaces_) made->clear();
}

Descent Evaluator::enter(int line) {
  line_ = line;
  return recurse();
}

Value Evaluator::make_namespace(const Arguments& arguments) {
  return {namespaces_.emplace_back(std::make_shared<Namespace>(make_dict(arguments)))};
}

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const Descent descent = enter(expression.line);
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Form::constant: return expression.constant;
    case Form::variable: return look_up(expression.name, scope);
    case Form::list:
    case Form::tuple:
    case Form::dict: return collect(expression, scope);
    case Form::conditional:
      return evaluate(operands[evaluate(operands[1], scope).truthy() ? 0 : 2], scope);
    default: break;
  }
  Value first = evaluate(operands[0], scope);
  switch (expression.kind) {
    case Form::negation: return !first.truthy();
    case Form::conjunction: return first.truthy() ? evaluate(operands[1], scope) : first;
    case Form::disjunction: return first.truthy() ? first : evaluate(operands[1], scope);
    case Form::comparison: return compare_chain(expression, std::move(first), scope);
    case Form::call:
    case Form::filter:
    case Form::test: return invoke(expression, first, scope);
    default: return combine(expression, first, scope);
  }
}

Value Evaluator::look_up(const std::string& name, const Scope& scope) const {
  if (const Value* value = scope.find(name)) return *value;
  if (const Builtin* function = find_builtin(global_functions(), name)) return function->bind({});
  return undefined_variable(name);
}

Value Evaluator::collect(const Expression& expression, const Scope& scope) {
  List items;
  for (const Expression& item : expression.operands) items.push_back(evaluate(item, scope));
  if (expression.kind != Form::dict) {
    return {std::move(items), expression.kind == Form::list ? Kind::list : Kind::tuple};
  }
  Dict dict;
  for (std::size_t i = 0; i < items.size(); i += 2) set_entry(dict, items[i], items[i + 1]);
  return dict;
}

Arguments Evaluator::arguments_of(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (std::size_t i = 0; i < call.labels.size(); ++i) {
    pass(call.labels[i], evaluate(call.operands[i + 1], scope), arguments);
  }
  line_ = call.line;
  return arguments;
}

Value Evaluator::invoke(const Expression& expression, const Value& subject, const Scope& scope) {
  const Arguments arguments = arguments_of(expression, scope);
  if (expression.kind == Form::call) return subject.object().call(arguments);
  return (expression.kind == Form::filter ? filter_named : test_named)(expression.name)(subject,
                                                                                        arguments);
}

Value Evaluator::combine(const Expression& expression, const Value& first, const Scope& scope) {
  std::array<Value, 3> rest;
  for (std::size_t i = 1; i < expression.operands.size(); ++i) {
    rest[i - 1] = evaluate(expression.operands[i], scope);
  }
  line_ = expression.line;
  switch (expression.kind) {
    case Form::attribute: return get_attribute(first, expression.constant);
    case Form::item: return get_item(first, rest[0]);
    case Form::slice: return get_slice(first, rest[0], rest[1], rest[2]);
    case Form::sign:
      if (!first.is_number()) first.reject("a number");
      return arithmetic("*", first, expression.name == "-" ? -1 : 1);
    default: return arithmetic(expression.name, first, rest[0]);
  }
}

bool Evaluator::compare_chain(const Expression& expression, Value left, const Scope& scope) {
  for (std::size_t i = 0; i < expression.labels.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    if (!compare(expression.labels[i], left, right)) return false;
    left = std::move(right);
  }
  return true;
}

}  // namespace keel::jinja
