#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace keel::jinja {
namespace {

template <Kind kind>
Value is_kind(const Value& self, const Call& /*call*/) {
  return self.is(kind);
}

template <char... op>
Value compares(const Value& self, const Call& call) {
  static constexpr char spelling[] = {op..., 0};
  return compare(spelling, self, call[0]);
}

template <bool wanted>
Value is_boolean(const Value& self, const Call& /*call*/) {
  return self.is(Kind::boolean) && self.truthy() == wanted;
}

template <int remainder>
Value has_parity(const Value& self, const Call& /*call*/) {
  return equal(arithmetic("%", self, 2), remainder);
}

// Undefined passes for an empty sequence.
Value is_sequence(const Value& self, const Call& /*call*/) {
  return self.is_indexed() || self.is(Kind::dict) || self.is(Kind::undefined);
}

Value is_iterable(const Value& self, const Call& call) {
  return self.has_items() || self.is(Kind::generator) || self.type_name() == "loop" ||
         is_sequence(self, call).truthy();
}

Value is_callable(const Value& self, const Call& /*call*/) {
  return self.is(Kind::undefined) || (self.is(Kind::object) && self.object().callable());
}

Value is_same(const Value& self, const Call& call) {
  if (self.kind() != call[0].kind()) return false;
  if (self.is(Kind::none) || self.is(Kind::boolean)) return equal(self, call[0]);
  if (!self.is_number() && !self.is(Kind::string)) return self.shares_storage(call[0]);
  require(!equal(self, call[0]), "'sameas' of equal strings or numbers is not supported");
  return false;
}

Value call_on_text(const Value& self, std::string_view method) {
  return find_method(stringify(self), method)->object().call({});
}

constexpr Builtin kTests[] = {
    {"defined", "",
     [](const Value& self, const Call&) -> Value { return !self.is(Kind::undefined); }},
    {"undefined", "", is_kind<Kind::undefined>},
    {"none", "", is_kind<Kind::none>},
    {"string", "", is_kind<Kind::string>},
    {"mapping", "", is_kind<Kind::dict>},
    {"boolean", "", is_kind<Kind::boolean>},
    {"integer", "", is_kind<Kind::integer>},
    {"float", "", is_kind<Kind::real>},
    {"number", "", [](const Value& self, const Call&) -> Value { return self.is_number(); }},
    {"true", "", is_boolean<true>},
    {"false", "", is_boolean<false>},
    {"sequence", "", is_sequence},
    {"iterable", "", is_iterable},
    {"callable", "", is_callable},
    {"escaped", "", [](const Value& self, const Call&) -> Value { return self.is_markup(); }},
    {"lower", "", [](const Value& self, const Call&) { return call_on_text(self, "islower"); }},
    {"upper", "", [](const Value& self, const Call&) { return call_on_text(self, "isupper"); }},
    {"even", "", has_parity<0>},
    {"odd", "", has_parity<1>},
    {"divisibleby", "num",
     [](const Value& self, const Call& call) -> Value {
       return equal(arithmetic("%", self, call[0]), 0);
     }},
    {"sameas", "other", is_same},
    {"in", "seq", compares<'i', 'n'>},
    {"==", "other", compares<'=', '='>},
    {"eq", "other", compares<'=', '='>},
    {"equalto", "other", compares<'=', '='>},
    {"!=", "other", compares<'!', '='>},
    {"ne", "other", compares<'!', '='>},
    {"<", "other", compares<'<'>},
    {"lt", "other", compares<'<'>},
    {"lessthan", "other", compares<'<'>},
    {"<=", "other", compares<'<', '='>},
    {"le", "other", compares<'<', '='>},
    {">", "other", compares<'>'>},
    {"gt", "other", compares<'>'>},
    {"greaterthan", "other", compares<'>'>},
    {">=", "other", compares<'>', '='>},
    {"ge", "other", compares<'>', '='>},
};

}  // namespace

Builtins tests() { return kTests; }

}  // namespace keel::jinja
