#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace keel::jinja {
namespace {

using Form = Expression::Kind;

// A level of brackets takes a dozen frames of the stack.
constexpr int kMaxBrackets = 64;

// A long chain of operators makes a tall tree without any recursion in the parser.
void add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height, kMaxNesting);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++position_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view spelling, std::size_t ahead) const {
  return peek(ahead).spelling == spelling;
}

bool ExpressionParser::at_any(std::initializer_list<std::string_view> spellings) const {
  for (const std::string_view spelling : spellings) {
    if (at(spelling)) return true;
  }
  return false;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  next();
  return true;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const bool quoted = peek().kind == Lexeme::Kind::word || peek().kind == Lexeme::Kind::symbol;
  fail("expected {0}, found {1}{2:.80}{1}", wanted, quoted ? "'" : "", peek().spelling);
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) unexpected(fmt::format("'{}'", spelling));
}

std::string ExpressionParser::expect_word() {
  if (peek().kind != Lexeme::Kind::word) unexpected("a name");
  return next().spelling;
}

Expression ExpressionParser::node(Form kind, std::string_view name) const {
  return {.kind = kind, .line = lexemes_[position_ - 1].line, .name = std::string(name)};
}

Expression ExpressionParser::constant(Value value) const {
  Expression result = node(Form::constant);
  result.constant = std::move(value);
  return result;
}

Expression ExpressionParser::variable(std::string name) const {
  Expression result = node(Form::variable);
  result.name = std::move(name);
  return result;
}

Expression ExpressionParser::wrap(Form kind, Expression operand, std::string_view name) const {
  Expression result = node(kind, name);
  add(result, std::move(operand));
  return result;
}

Expression ExpressionParser::chain(Form kind, std::initializer_list<std::string_view> operators,
                                   Level operand) {
  Expression left = (this->*operand)();
  while (at_any(operators)) {
    left = wrap(kind, std::move(left), next().spelling);
    add(left, (this->*operand)());
  }
  return left;
}

Expression ExpressionParser::tuple_or_single(Level item) {
  Expression first = (this->*item)();
  if (!at(",")) return first;
  Expression tuple = wrap(Form::tuple, std::move(first));
  while (accept(",") && !at_any({"}}", "%}", ")"})) add(tuple, (this->*item)());
  return tuple;
}

Expression ExpressionParser::expression_list(bool allow_conditional) {
  return tuple_or_single(allow_conditional ? &ExpressionParser::expression
                                           : &ExpressionParser::disjunction);
}

Expression ExpressionParser::target() { return tuple_or_single(&ExpressionParser::single_target); }

Expression ExpressionParser::single_target() {
  const Descent descent(depth_, kMaxBrackets);
  if (accept("(")) {
    Expression inner = target();
    expect(")");
    return inner;
  }
  if (at_any({"true", "false", "none", "True", "False", "None"})) unexpected("a name");
  Expression name = variable(expect_word());
  if (!accept(".")) return name;
  Expression attribute = wrap(Form::attribute, std::move(name));
  attribute.constant = expect_word();
  return attribute;
}

Expression ExpressionParser::expression() {
  const Descent descent(depth_, kMaxBrackets);
  Expression value = disjunction();
  while (accept("if")) {
    value = wrap(Form::conditional, std::move(value));
    add(value, disjunction());
    add(value,
        accept("else") ? expression() : constant(Value::undefined("an inline 'if' has no 'else'")));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  return chain(Form::disjunction, {"or"}, &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(Form::conjunction, {"and"}, &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Descent descent(depth_, kMaxBrackets);
  return wrap(Form::negation, negation());
}

Expression ExpressionParser::comparison() {
  const auto at_operator = [&] {
    return at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (at("not") && at("in", 1));
  };
  Expression first = sum();
  if (!at_operator()) return first;
  Expression result = wrap(Form::comparison, std::move(first));
  while (at_operator()) {
    const std::string prefix = accept("not") ? "not " : "";
    result.labels.push_back(prefix + next().spelling);
    add(result, sum());
  }
  return result;
}

Expression ExpressionParser::sum() {
  return chain(Form::arithmetic, {"+", "-"}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Form::arithmetic, {"~"}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(Form::arithmetic, {"*", "/", "//", "%"}, &ExpressionParser::power);
}

Expression ExpressionParser::power() {
  return chain(Form::arithmetic, {"**"}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression value = signed_operand();
  while (true) {
    if (accept("|")) {
      value = filters(std::move(value));
    } else if (accept("is")) {
      value = test(std::move(value));
    } else if (at("(")) {
      value = with_arguments(wrap(Form::call, std::move(value)));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::signed_operand() {
  if (!at_any({"-", "+"})) return postfix(primary());
  const Descent descent(depth_, kMaxBrackets);
  const std::string sign = next().spelling;
  return wrap(Form::sign, signed_operand(), sign);
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept("[")) {
      subject = subscript(std::move(subject));
      expect("]");
    } else if (at("(")) {
      subject = with_arguments(wrap(Form::call, std::move(subject)));
    } else if (!accept(".")) {
      return subject;
    } else if (peek().value.is(Kind::integer)) {
      subject = wrap(Form::item, std::move(subject));
      add(subject, constant(next().value));
    } else {
      subject = wrap(Form::attribute, std::move(subject));
      subject.constant = expect_word();
    }
  }
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant({});
  if (peek().kind == Lexeme::Kind::word) return variable(next().spelling);
  if (at("a string")) {
    std::string text;
    while (at("a string")) text += next().value.text();
    return constant(std::move(text));
  }
  if (at("a number")) return constant(next().value);
  if (accept("[")) return collection(Form::list, "]");
  if (accept("{")) return collection(Form::dict, "}");
  if (!accept("(")) unexpected("an expression");
  Expression inner = at(")") ? node(Form::tuple) : expression_list();
  expect(")");
  return inner;
}

Expression ExpressionParser::collection(Form kind, std::string_view closing) {
  Expression result = node(kind);
  while (!at(closing)) {
    add(result, expression());
    if (kind == Form::dict) {
      expect(":");
      add(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return result;
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return at_any({":", "]"}) ? constant({}) : expression(); };
  Expression result = wrap(Form::item, std::move(subject));
  add(result, at(":") ? constant({}) : expression());
  if (accept(":")) {
    result.kind = Form::slice;
    add(result, bound());
    add(result, accept(":") ? bound() : constant({}));
  }
  return result;
}

Expression ExpressionParser::filters(Expression subject) {
  do {
    subject = wrap(Form::filter, std::move(subject), expect_word());
    if (at("(")) subject = with_arguments(std::move(subject));
  } while (accept("|"));
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = wrap(Form::test, std::move(subject), expect_word());
  const bool at_operand = peek().kind == Lexeme::Kind::literal || at_any({"[", "{"}) ||
                          (peek().kind == Lexeme::Kind::word && !at_any({"else", "or", "and"}));
  if (at("(")) {
    result = with_arguments(std::move(result));
  } else if (at_operand) {
    require(!at("is"), "tests cannot be chained");
    result.labels.emplace_back();
    add(result, postfix(primary()));
  }
  if (negated) return wrap(Form::negation, std::move(result));
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  expect("(");
  while (!at(")")) {
    std::string label;
    if (at_any({"*", "**"})) {
      label = next().spelling;
    } else if (peek().kind == Lexeme::Kind::word && at("=", 1)) {
      label = next().spelling;
      next();
    }
    require(!label.empty() || call.labels.empty() || call.labels.back().empty(),
            "an argument without a name comes too late");
    call.labels.push_back(std::move(label));
    add(call, expression());
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace keel::jinja
