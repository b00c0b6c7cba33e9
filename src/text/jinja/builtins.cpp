#include "text/jinja/builtins.h"

#include <chrono>
#include <cmath>
#include <ctime>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace keel::jinja {
namespace {

class BoundBuiltin : public Object {
 public:
  BoundBuiltin(const Builtin& builtin, Value self) : builtin_(builtin), self_(std::move(self)) {}
  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) const override { return builtin_(self_, arguments); }
  int depth() const override { return self_.depth(); }

 private:
  const Builtin& builtin_;
  Value self_;
};

Value range(const Value& /*self*/, const Call& call) {
  const bool from_zero = call.arguments.positional.size() == 1;
  const Value stop = call[from_zero ? 0 : 1].integer();
  const Value step = call.get(2, 1).integer();
  require(step.truthy(), "a range's step cannot be zero");
  List items;
  for (Value at = from_zero ? 0 : call[0].integer(); compare(step.real() > 0 ? "<" : ">", at, stop);
       at = arithmetic("+", at, step)) {
    require(items.size() < kMaxRange, "a range passes the limit of {} items", kMaxRange);
    items.push_back(at);
  }
  return {std::move(items), Kind::range};
}

// Python formats a time without a zone, and has microseconds where C has not.
Value strftime_now(const Value& /*self*/, const Call& call) {
  using namespace std::chrono;
  const auto now = duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
  const std::time_t whole_seconds = now / 1'000'000;
  std::tm local{};
  localtime_r(&whole_seconds, &local);

  const std::string& written = call[0].text();
  std::array<char, 4096> buffer{};
  require(written.size() < buffer.size(), "the time format is too long");
  std::string pattern = " ";  // tells an empty result from a failure
  for (std::size_t i = 0; i < written.size(); ++i) {
    const std::string piece = written.substr(i, written[i] == '%' ? 2 : 1);
    i += piece.size() - 1;
    if (piece == "%z" || piece == "%Z") continue;
    pattern += piece == "%f" ? fmt::format("{:06}", now % 1'000'000) : piece;
  }
  const std::size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  require(size > 0, "the formatted time is too long");
  spend_on_characters(written.size());
  return std::string_view(buffer.data() + 1, size - 1);
}

Value unsupported_function(const Value& /*self*/, const Call& /*call*/) {
  fail("cycler, joiner and lipsum are not supported");
}

constexpr Builtin kFunctions[] = {
    {"range", "start stop? step?", range},
    {"dict", "*",
     [](const Value&, const Call& call) -> Value { return make_dict(call.arguments); }},
    {"raise_exception", "message",
     [](const Value&, const Call& call) -> Value { throw Error(str(call[0])); }},
    {"strftime_now", "format", strftime_now},
    {"cycler", "*", unsupported_function},
    {"joiner", "*", unsupported_function},
    {"lipsum", "*", unsupported_function},
};

}  // namespace

Call::Call(std::string_view function, std::string_view parameters, const Arguments& arguments)
    : arguments(arguments) {
  if (parameters == "*") return;
  std::size_t used = 0;
  for (std::size_t i = 0; !parameters.empty(); ++i) {
    std::string_view name = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(name.size() + 1, parameters.size()));
    const bool optional = name.ends_with('?');
    name.remove_suffix(optional);
    const Value*& slot = bound_.at(i);
    if (i < arguments.positional.size()) slot = &arguments.positional[i];
    for (const auto& [keyword, value] : arguments.named) {
      if (!slot && keyword == name) slot = &value;
    }
    require(slot || optional, "'{}' needs the argument '{}'", function, name);
    used += slot != nullptr;
  }
  require(used == arguments.positional.size() + arguments.named.size(),
          "'{}' got an argument that it does not take", function);
}

const Value& Call::operator[](std::size_t index) const {
  static const Value none;
  return bound_[index] ? *bound_[index] : none;
}

Value Call::get(std::size_t index, const Value& otherwise) const {
  return bound_[index] ? *bound_[index] : otherwise;
}

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  spend(1);
  return run(self, Call(name, parameters, arguments));
}

Value Builtin::bind(const Value& self) const {
  return {std::make_shared<BoundBuiltin>(*this, self)};
}

Builtins global_functions() { return kFunctions; }

const Builtin* find_builtin(Builtins table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters(), name);
  if (!filter) filter = find_builtin(sequence_filters(), name);
  if (!filter) fail("the filter '{:.80}' is not supported", name);
  return *filter;
}

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_builtin(tests(), name);
  if (!test) fail("the test '{:.80}' is not supported", name);
  return *test;
}

Dict make_dict(const Arguments& arguments) {
  require(arguments.positional.size() <= 1, "expected at most one argument without a name");
  Dict dict;
  for (const Value& source : arguments.positional) {
    source.require_defined();
    for (const Value& pair : source.is(Kind::dict) ? pairs_of(source) : source.iterate()) {
      const List parts = pair.iterate();
      require(parts.size() == 2, "expected a key and a value, got {} items", parts.size());
      set_entry(dict, parts[0], parts[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_entry(dict, name, value);
  return dict;
}

Value truncate(double number) {
  require(std::fabs(number) < 0x1p127, "{} is not an integer within the limit of 128 bits", number);
  return static_cast<Int>(number);
}

}  // namespace keel::jinja
