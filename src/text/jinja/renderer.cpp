#include <algorithm>

#include "base/error.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/lexer.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace keel::jinja {
namespace {

using Verb = Statement::Kind;

enum class Flow { proceed, exit_loop, resume_loop };

struct Output {
  void print(const Value& value) {
    const Value printed = stringify(value);
    reservation.grow(printed.text().size());
    append(text, printed.text());
  }

  std::string text;
  Reservation reservation;
};

class Renderer {
 public:
  std::string render(const Block& root, const Dict& variables) {
    try {
      Scope globals(nullptr);
      globals.set("namespace", {std::make_shared<Function>([this](const Arguments& arguments) {
                    return evaluator_.make_namespace(arguments);
                  })});
      for (const auto& [name, value] : variables) globals.set(name.text(), value);
      Scope scope(&globals);
      Output out;
      run(root, scope, out);
      return std::move(out.text);
    } catch (const Error& error) {
      fail_at(evaluator_.line(), error.what());
    }
  }

 private:
  Value evaluate(const Expression& expression, const Scope& scope) {
    return evaluator_.evaluate(expression, scope);
  }

  static void declare(std::string_view name, Scope& scope) {
    scope.set(name, undefined_variable(name));
  }

  Flow run(const Block& block, Scope& scope, Output& out) {
    for (const std::string& name : block.locals) declare(name, scope);
    for (const Statement& statement : block.statements) {
      if (const Flow flow = run(statement, scope, out); flow != Flow::proceed) return flow;
    }
    return Flow::proceed;
  }

  Flow run(const Statement& statement, Scope& scope, Output& out) {
    const Descent descent = evaluator_.enter(statement.line);
    switch (statement.kind) {
      case Verb::print: out.print(evaluate(statement.expressions[0], scope)); break;
      case Verb::assignment:
        assign(statement.targets[0], evaluate(statement.expressions[0], scope), scope);
        break;
      case Verb::macro: scope.set(statement.name, define(statement, scope)); break;
      case Verb::call: out.print(call_with_body(statement, scope)); break;
      case Verb::branch: return branch(statement, scope, out);
      case Verb::loop: return loop(statement, scope, out);
      case Verb::capture: return capture(statement, scope, out);
      case Verb::with: return with(statement, scope, out);
      case Verb::exit_loop: return Flow::exit_loop;
      case Verb::resume_loop: return Flow::resume_loop;
    }
    return Flow::proceed;
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.kind == Expression::Kind::variable) return scope.set(target.name, value);
    if (target.kind == Expression::Kind::attribute) {
      const Value owner = evaluate(target.operands[0], scope);
      if (!owner.is(Kind::object)) owner.reject("a namespace");
      return owner.object().assign(target.constant.text(), value);
    }
    const List parts = value.iterate();
    require(parts.size() == target.operands.size(), "cannot unpack {} values into {} names",
            parts.size(), target.operands.size());
    for (std::size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], scope);
  }

  Flow branch(const Statement& statement, Scope& scope, Output& out) {
    const std::vector<Expression>& conditions = statement.expressions;
    std::size_t arm = 0;
    while (arm < conditions.size() && !evaluate(conditions[arm], scope).truthy()) ++arm;
    return arm < statement.blocks.size() ? run(statement.blocks[arm], scope, out) : Flow::proceed;
  }

  // The items of a loop that meet its condition.
  Iterator items_of(const Statement& loop, const Scope& scope) {
    Iterator next = evaluate(loop.expressions[0], scope).iterator();
    if (loop.expressions.size() == 1) return next;
    return [this, &loop, &scope, next = std::move(next)]() -> std::optional<Value> {
      while (std::optional<Value> item = next()) {
        Scope inner(&scope);
        assign(loop.targets[0], *item, inner);
        if (evaluate(loop.expressions[1], inner).truthy()) return item;
      }
      return std::nullopt;
    };
  }

  Flow loop(const Statement& statement, Scope& scope, Output& out) {
    const auto items = std::make_shared<Loop::Items>();
    items->next = items_of(statement, scope);
    const auto state = std::make_shared<Loop>(items);
    const Value variable(state);
    // Jinja runs the `else` unless some pass reached the end of the body.
    bool completed = false;
    while (const std::optional<Value> item = state->advance()) {
      Scope inner(&scope);
      assign(statement.targets[0], *item, inner);
      inner.set("loop", variable);
      const Flow flow = run(statement.blocks[0], inner, out);
      if (flow == Flow::exit_loop) break;
      completed |= flow == Flow::proceed;
    }
    if (completed || statement.blocks.size() == 1) return Flow::proceed;
    Scope inner(&scope);
    return run(statement.blocks[1], inner, out);
  }

  Flow capture(const Statement& statement, Scope& scope, Output& out) {
    Scope inner(&scope);
    Output body;
    if (const Flow flow = run(statement.blocks[0], inner, body); flow != Flow::proceed) return flow;
    inner.set(kCapturedText, std::move(body.text));
    const Value value = evaluate(statement.expressions[0], inner);
    if (statement.targets.empty()) {
      out.print(value);
    } else {
      assign(statement.targets[0], value, scope);
    }
    return Flow::proceed;
  }

  Flow with(const Statement& statement, Scope& scope, Output& out) {
    Scope inner(&scope);
    for (std::size_t i = 0; i < statement.targets.size(); ++i) {
      assign(statement.targets[i], evaluate(statement.expressions[i], scope), inner);
    }
    return run(statement.blocks[0], inner, out);
  }

  Value define(const Statement& macro, Scope& scope) {
    return {std::make_shared<Function>(
        [this, &macro, home = scope.watch()](const Arguments& arguments) -> Value {
          require(!home.expired(), "calling '{}' after its block has ended is not supported",
                  macro.name);
          Scope inner(home.lock().get());
          bind(macro, arguments, inner);
          Output body;
          run(macro.blocks[0], inner, body);
          return std::move(body.text);
        })};
  }

  Value call_with_body(const Statement& statement, Scope& scope) {
    const Expression& call = statement.expressions.back();
    const Value function = evaluate(call.operands[0], scope);
    Arguments arguments = evaluator_.arguments_of(call, scope);
    arguments.named.emplace_back("caller", define(statement, scope));
    return function.object().call(arguments);
  }

  // Passes on the arguments that the macro's own parameters left over.
  static void bind_rest(const Statement& macro, List positional, Dict named, Scope& scope) {
    if (macro.takes_caller) take_named("caller", named, scope);
    require(positional.empty() || macro.takes_varargs, "'{}' takes at most {} arguments",
            macro.name, macro.targets.size());
    if (!named.empty() && !macro.takes_kwargs) {
      fail("'{}' does not take the argument '{}'", macro.name, named[0].first.text());
    }
    if (macro.takes_varargs) scope.set("varargs", {std::move(positional), Kind::tuple});
    if (macro.takes_kwargs) scope.set("kwargs", std::move(named));
  }

  // Moves the argument `name` into `scope`. If there is none, the name is undefined there.
  static bool take_named(std::string_view name, Dict& named, Scope& scope) {
    const Value key = name;
    for (auto entry = named.begin(); entry != named.end(); ++entry) {
      if (!equal(entry->first, key)) continue;
      scope.set(name, entry->second);
      named.erase(entry);
      return true;
    }
    declare(name, scope);
    return false;
  }

  void bind(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const std::vector<Expression>& parameters = macro.targets;
    const std::size_t given = std::min(parameters.size(), arguments.positional.size());
    const std::size_t required =
        parameters.size() - (macro.expressions.size() - (macro.kind == Verb::call));
    Dict named(arguments.named.begin(), arguments.named.end());
    std::vector<std::size_t> defaulted;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (i < given) {
        scope.set(parameters[i].name, arguments.positional[i]);
      } else if (!take_named(parameters[i].name, named, scope) && i >= required) {
        defaulted.push_back(i);
      }
    }
    bind_rest(macro, List(arguments.positional.begin() + given, arguments.positional.end()),
              std::move(named), scope);
    for (const std::size_t i : defaulted) {
      scope.set(parameters[i].name, evaluate(macro.expressions[i - required], scope));
    }
  }

  Evaluator evaluator_;
};

}  // namespace

std::string render(const Block& root, const Dict& variables) {
  return Renderer().render(root, variables);
}

}  // namespace keel::jinja
