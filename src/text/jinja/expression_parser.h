#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace keel::jinja {

// A cursor over lexemes that reads expressions by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  int line() const { return peek().line; }
  // Whether a word or symbol comes next.
  bool at(std::string_view spelling, std::size_t ahead = 0) const;
  bool at_any(std::initializer_list<std::string_view> spellings) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string expect_word();

  Expression expression();
  // Several expressions with commas between them are a tuple.
  Expression expression_list(bool allow_conditional = true);
  // What may be assigned to: a name, a namespace's attribute, or a tuple of such.
  Expression target();
  Expression variable(std::string name) const;
  // The filters that follow, from the name of the first.
  Expression filters(Expression subject);

 private:
  using Level = Expression (ExpressionParser::*)();

  [[noreturn]] void unexpected(std::string_view wanted) const;
  Expression node(Expression::Kind kind, std::string_view name = {}) const;
  Expression constant(Value value) const;
  Expression wrap(Expression::Kind kind, Expression operand, std::string_view name = {}) const;
  Expression chain(Expression::Kind kind, std::initializer_list<std::string_view> operators,
                   Level operand);
  Expression tuple_or_single(Level item);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression postfix(Expression subject);
  Expression primary();
  Expression single_target();
  Expression collection(Expression::Kind kind, std::string_view closing);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);

  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace keel::jinja
