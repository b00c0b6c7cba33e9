#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/syntax.h"

namespace keel::jinja {
namespace {

using Verb = Statement::Kind;

constexpr std::size_t kMaxSourceBytes = 1 << 20;

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  Block run() {
    try {
      return block({});
    } catch (const Error& error) {
      fail_at(in_.line(), error.what());
    }
  }

 private:
  // Reads up to the word of a tag in `endings`, or to the end of the template if there are none.
  Block block(std::initializer_list<std::string_view> endings) {
    const Descent descent(depth_, kMaxNesting);
    Block result;
    while (in_.peek().kind != Lexeme::Kind::end) {
      Statement statement{.kind = Verb::print, .line = in_.line()};
      if (in_.accept("{{")) {
        statement.expressions.push_back(in_.expression_list());
        in_.expect("}}");
      } else if (in_.accept("{%")) {
        if (in_.at_any(endings)) return result;
        tag(statement);
        in_.expect("%}");
      } else {
        statement.expressions.push_back({.line = statement.line, .constant = in_.next().value});
      }
      result.statements.push_back(std::move(statement));
    }
    if (endings.size() != 0) fail("'{}' is missing", *endings.begin());
    return result;
  }

  void add_body(Statement& statement, std::initializer_list<std::string_view> endings) {
    in_.accept(":");
    in_.expect("%}");
    statement.blocks.push_back(block(endings));
  }

  void add_last_body(Statement& statement, std::string_view ending) {
    add_body(statement, {ending});
    in_.next();
  }

  // A body that is called as a function, and so cannot break a loop around it.
  void add_function_body(Statement& statement, std::string_view ending) {
    const bool outer = std::exchange(in_loop_, false);
    add_last_body(statement, ending);
    in_loop_ = outer;
  }

  void tag(Statement& statement) {
    const std::string word = in_.expect_word();
    if (word == "if") return branch(statement);
    if (word == "for") return loop(statement);
    if (word == "set") return assignment(statement);
    if (word == "with") return with(statement);
    if (word == "macro") return macro(statement);
    if (word == "call") return call(statement);
    if (word == "filter") return capture(statement, true, "endfilter");
    if (word == "generation") {
      statement.kind = Verb::with;
      return add_function_body(statement, "endgeneration");
    }
    require(word == "break" || word == "continue", "the tag '{:.80}' is {}", word,
            word.starts_with("end") || word.starts_with("el") ? "out of place" : "not supported");
    require(in_loop_, "'{}' is outside a loop", word);
    statement.kind = word == "break" ? Verb::exit_loop : Verb::resume_loop;
  }

  void branch(Statement& statement) {
    statement.kind = Verb::branch;
    do {
      statement.expressions.push_back(in_.expression_list(false));
      add_body(statement, {"endif", "elif", "else"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) add_body(statement, {"endif"});
    in_.next();
  }

  void loop(Statement& statement) {
    statement.kind = Verb::loop;
    statement.targets.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.expression_list(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    require(!in_.at("recursive"), "recursive loops are not supported");
    const bool outer = std::exchange(in_loop_, true);
    add_body(statement, {"endfor", "else"});
    in_loop_ = outer;
    if (in_.accept("else")) add_body(statement, {"endfor"});
    in_.next();
  }

  void assignment(Statement& statement) {
    statement.targets.push_back(in_.target());
    if (!in_.accept("=")) return capture(statement, in_.accept("|"), "endset");
    statement.kind = Verb::assignment;
    statement.expressions.push_back(in_.expression_list());
  }

  void capture(Statement& statement, bool filtered, std::string_view ending) {
    statement.kind = Verb::capture;
    Expression text = in_.variable(std::string(kCapturedText));
    statement.expressions.push_back(filtered ? in_.filters(std::move(text)) : std::move(text));
    add_last_body(statement, ending);
  }

  void with(Statement& statement) {
    statement.kind = Verb::with;
    while (!in_.at("%}")) {
      if (!statement.targets.empty()) in_.expect(",");
      statement.targets.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    add_last_body(statement, "endwith");
  }

  void parameters(Statement& statement) {
    in_.expect("(");
    while (!in_.accept(")")) {
      if (!statement.targets.empty()) in_.expect(",");
      statement.targets.push_back(in_.variable(in_.expect_word()));
      if (in_.accept("=")) {
        statement.expressions.push_back(in_.expression());
      } else {
        require(statement.expressions.empty(), "a parameter without a default follows one with");
      }
    }
  }

  void macro(Statement& statement) {
    statement.kind = Verb::macro;
    statement.name = in_.expect_word();
    parameters(statement);
    add_function_body(statement, "endmacro");
  }

  void call(Statement& statement) {
    statement.kind = Verb::call;
    statement.name = "caller";
    if (in_.at("(")) parameters(statement);
    statement.expressions.push_back(in_.expression());
    require(statement.expressions.back().kind == Expression::Kind::call, "'call' needs a call");
    add_function_body(statement, "endcall");
  }

  ExpressionParser in_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  require(source.size() <= kMaxSourceBytes, "the source passes the limit of {} MiB",
          kMaxSourceBytes >> 20);
  Block root = Parser(source).run();
  analyze(root);
  return root;
}

}  // namespace keel::jinja
