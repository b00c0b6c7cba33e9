#include <set>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace keel::jinja {
namespace {

using Verb = Statement::Kind;

// Jinja lets a missing filter pass until it is reached, if it is under a condition.
void check_builtins(const Expression& expression) {
  if (expression.kind == Expression::Kind::conditional) return;
  try {
    if (expression.kind == Expression::Kind::filter) filter_named(expression.name);
    if (expression.kind == Expression::Kind::test) test_named(expression.name);
  } catch (const Error& error) {
    fail_at(expression.line, error.what());
  }
  for (const Expression& operand : expression.operands) check_builtins(operand);
}

void check_builtins(const Block& block) {
  for (const Statement& statement : block.statements) {
    if (statement.kind == Verb::branch) continue;
    for (const Expression& expression : statement.expressions) check_builtins(expression);
    for (const Block& inner : statement.blocks) check_builtins(inner);
  }
}

// The names that one scope mentions. Jinja settles a scope's names before those of the scopes
// inside it, wherever in it they stand.
class Names {
 public:
  Names(Names* outer, Statement* owner) : outer_(outer), owner_(owner) {}

  void settle(Block& block) {
    if (owner_) note_header(*owner_, block);
    note(block, &block.locals);
    settle_inner_scopes(block);
  }

 private:
  bool knows(std::string_view name) const {
    return mentioned_.contains(name) || (outer_ && outer_->knows(name));
  }

  void note_header(const Statement& statement, const Block& block) {
    if (statement.kind == Verb::capture || &block != statement.blocks.data()) return;
    for (const Expression& target : statement.targets) store(target, nullptr);
    if (statement.kind != Verb::macro) return;
    for (const Expression& value : statement.expressions) load(value);
  }

  void load(const Expression& expression) {
    if (expression.kind == Expression::Kind::variable) {
      mentioned_.insert(expression.name);
      claim_special(expression.name);
    }
    for (const Expression& operand : expression.operands) load(operand);
  }

  void claim_special(std::string_view name) {
    if (name != "varargs" && name != "kwargs" && name != "caller") return;
    for (Names* names = this; names->owner_; names = names->outer_) {
      Statement& owner = *names->owner_;
      for (const Expression& parameter : owner.targets) {
        if (parameter.name == name) return;
      }
      (name == "varargs"  ? owner.takes_varargs
       : name == "kwargs" ? owner.takes_kwargs
                          : owner.takes_caller) = true;
    }
  }

  void store(const std::string& name, std::vector<std::string>* locals) {
    if (locals && !knows(name)) locals->push_back(name);
    mentioned_.insert(name);
  }

  void store(const Expression& target, std::vector<std::string>* locals) {
    if (target.kind == Expression::Kind::attribute) return load(target);
    if (target.kind == Expression::Kind::variable) store(target.name, locals);
    for (const Expression& part : target.operands) store(part, locals);
  }

  // `locals` is null under a condition, where an assignment may not happen.
  void note(const Block& block, std::vector<std::string>* locals) {
    for (const Statement& statement : block.statements) {
      const std::vector<Expression>& values = statement.expressions;
      switch (statement.kind) {
        case Verb::macro: store(statement.name, locals); break;
        case Verb::loop: load(values.front()); break;
        case Verb::call: load(values.back()); break;
        default:
          for (const Expression& value : values) load(value);
      }
      if (statement.kind == Verb::assignment || statement.kind == Verb::capture) {
        for (const Expression& target : statement.targets) store(target, locals);
      } else if (statement.kind == Verb::branch) {
        for (const Block& arm : statement.blocks) note(arm, nullptr);
      }
    }
  }

  void settle_inner_scopes(Block& block) {
    for (Statement& statement : block.statements) {
      for (Block& inner : statement.blocks) {
        if (statement.kind == Verb::branch) {
          settle_inner_scopes(inner);
        } else {
          Names(this, &statement).settle(inner);
        }
      }
    }
  }

  Names* outer_;
  Statement* owner_;
  std::set<std::string_view> mentioned_;
};

}  // namespace

void analyze(Block& root) {
  check_builtins(root);
  Names(nullptr, nullptr).settle(root);
}

}  // namespace keel::jinja
