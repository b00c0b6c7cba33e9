#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace keel::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind {
    constant,
    variable,
    list,         // items
    tuple,        // items
    dict,         // key, value, key, value...
    attribute,    // object; the attribute's name is `constant`
    item,         // object, key
    slice,        // object, start, stop, step
    call,         // function, arguments...
    filter,       // subject, arguments...
    test,         // subject, arguments...
    sign,         // number
    arithmetic,   // left, right
    comparison,   // two or more, with the operators between them in `labels`
    negation,     // condition
    conjunction,  // left, right
    disjunction,  // left, right
    conditional,  // value, condition, alternative
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 0;
  std::string name;  // of a variable, filter, test or operator
  Value constant;
  std::vector<Expression> operands;
  std::vector<std::string> labels;  // for each argument: its name, "", "*" or "**"
};

struct Statement;

// Statements that share a scope, or an arm of an `if`, which has none of its own.
struct Block {
  std::vector<Statement> statements;
  // Names that the scope assigns before it reads them. They hide the caller's from its start.
  std::vector<std::string> locals;
};

struct Statement {
  // The comments list the targets; the expressions; the blocks.
  enum class Kind {
    print,        // ; value
    branch,       // ; conditions; one for each, then the `else` if there is one
    loop,         // item; iterable, condition if there is one; body, else
    assignment,   // target; value
    capture,      // target, or none to print; value in terms of `kCapturedText`; body
    with,         // targets; values; body
    macro,        // parameters; defaults of the last ones; body
    call,         // as a macro, which is `caller`, with the call as the last expression
    exit_loop,    // break
    resume_loop,  // continue
  };

  Kind kind;
  int line;
  std::vector<Expression> targets;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  // A macro's name, and which of the special variables its body reads.
  std::string name;
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
};

// The variable that holds what a capture's body printed. No template can spell it.
inline constexpr std::string_view kCapturedText = "%text";

// Throws, naming the line, if `source` is malformed or uses what is not supported.
Block parse(std::string_view source);

// Fills in what depends on Jinja's static scoping, and checks the names of filters and tests.
void analyze(Block& root);

// Runs a template whose global `variables` have strings for keys. Errors name their line.
// The thread needs a Budget. A parsed template is never modified, so threads may share it.
std::string render(const Block& root, const Dict& variables);

}  // namespace keel::jinja
