#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace keel::jinja {
namespace {

[[noreturn]] void reject_operands(std::string_view op, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("'{}' does not apply to {} and {}", op, left.type_name(), right.type_name());
}

bool is_array(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

Int integer_arithmetic(std::string_view op, Int left, Int right) {
  Int result = 1;
  bool overflow = false;
  if (op == "+") {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (op == "-") {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (op == "*") {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (op == "**") {
    for (; right > 0; right /= 2) {
      if (right % 2 != 0) result = integer_arithmetic("*", result, left);
      if (right > 1) left = integer_arithmetic("*", left, left);
    }
  } else if (right == -1) {
    return op == "%" ? 0 : integer_arithmetic("-", 0, left);
  } else {
    const bool adjust = left % right != 0 && (left < 0) != (right < 0);
    return op == "%" ? left % right + (adjust ? right : 0) : left / right - adjust;
  }
  require(!overflow, "an integer passes the limit of 128 bits");
  return result;
}

double real_arithmetic(std::string_view op, double left, double right) {
  if (op == "+") return left + right;
  if (op == "-") return left - right;
  if (op == "*") return left * right;
  if (op == "/") return left / right;
  if (op == "**") {
    const double power = std::pow(left, right);
    require(std::isfinite(power), "{} ** {} has no finite real value", left, right);
    return power;
  }
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (op == "%") return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value number_arithmetic(std::string_view op, const Value& left, const Value& right) {
  require(right.truthy() || (op != "/" && op != "//" && op != "%"), "division by zero");
  if (left.is_integral() && right.is_integral() && op != "/" && (op != "**" || right.real() >= 0)) {
    return integer_arithmetic(op, left.integer(), right.integer());
  }
  return real_arithmetic(op, left.real(), right.real());
}

Value concatenate(const Value& left, const Value& right) {
  if (left.is(Kind::string)) {
    if (left.is_markup() == right.is_markup()) {
      return Value(left.text() + right.text()).with_markup(left.is_markup());
    }
    return Value(left.is_markup() ? left.text() + escape_html(right.text())
                                  : escape_html(left.text()) + right.text())
        .with_markup(true);
  }
  List items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return {std::move(items), left.kind()};
}

Value replicate(const Value& value, std::int64_t times) {
  if (value.is(Kind::string)) {
    return Value(repeat(value.text(), times)).with_markup(value.is_markup());
  }
  const std::size_t size = std::max<std::int64_t>(times, 0) * value.length();
  check_item_count(size);
  List items;
  while (items.size() < size) items.insert(items.end(), value.items().begin(), value.items().end());
  return {std::move(items), value.kind()};
}

std::partial_ordering order(std::string_view op, const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) {
    const auto widen = [](const Value& number) {
      return number.is_integral() ? static_cast<long double>(number.integer()) : number.real();
    };
    return widen(left) <=> widen(right);
  }
  if (left.is(Kind::string) && right.is(Kind::string)) {
    spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();
  }
  if (left.kind() != right.kind() || !is_array(left)) reject_operands(op, left, right);
  const List& a = left.items();
  const List& b = right.items();
  const auto [x, y] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  return x == a.end() || y == b.end() ? a.size() <=> b.size() : order(op, *x, *y);
}

void require_key(const Value& key) {
  if (key.is(Kind::list) || key.is(Kind::dict)) key.reject("something that can be a key");
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return find_first(container.text(), item.text()) != kNowhere;
  if (container.is(Kind::dict)) {
    require_key(item);
    return find_entry(container.entries(), item) != nullptr;
  }
  for (const Iterator next = container.iterator(); const std::optional<Value> candidate = next();) {
    if (equal(*candidate, item)) return true;
  }
  return false;
}

bool same_entries(const Dict& left, const Dict& right) {
  for (const auto& [key, value] : left) {
    const Value* other = find_entry(right, key);
    if (!other || !equal(value, *other)) return false;
  }
  return left.size() == right.size();
}

}  // namespace

Value arithmetic(std::string_view op, const Value& left, const Value& right) {
  if (op == "~") return stringify(left).text() + stringify(right).text();
  if (left.is_number() && right.is_number()) return number_arithmetic(op, left, right);
  const auto repeats = [](const Value& value) { return value.is(Kind::string) || is_array(value); };
  if (op == "+" && left.kind() == right.kind() && repeats(left)) return concatenate(left, right);
  if (op == "*" && repeats(left) && right.is_integral()) return replicate(left, right.index());
  if (op == "*" && repeats(right) && left.is_integral()) return replicate(right, left.index());
  if (op == "%" && left.is(Kind::string)) return percent_format(left, right);
  reject_operands(op, left, right);
}

bool equal(const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return std::is_eq(order("==", left, right));
  spend(1);
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::undefined:
    case Kind::none: return true;
    case Kind::string:
      if (left.length() != right.length()) return false;
      spend(left.text().size() / 64);
      return left.text() == right.text();
    case Kind::list:
    case Kind::tuple:
    case Kind::range:
      return std::equal(left.items().begin(), left.items().end(), right.items().begin(),
                        right.items().end(), equal);
    case Kind::dict: return same_entries(left.entries(), right.entries());
    case Kind::dict_keys:
    case Kind::dict_items: fail("comparing {} is not supported", left.type_name());
    default: return left.shares_storage(right);
  }
}

bool compare(std::string_view op, const Value& left, const Value& right) {
  if (op == "==" || op == "!=") return equal(left, right) == (op == "==");
  if (op == "in" || op == "not in") return contains(right, left) == (op == "in");
  const std::partial_ordering result = order(op, left, right);
  if (std::is_eq(result)) return op.ends_with('=');
  return op.starts_with('<') ? std::is_lt(result) : std::is_gt(result);
}

List sort_by(const List& items, const List& keys, bool reverse) {
  std::vector<std::size_t> places(items.size());
  std::iota(places.begin(), places.end(), 0);
  std::stable_sort(places.begin(), places.end(), [&](std::size_t a, std::size_t b) {
    const std::partial_ordering result = order("<", keys[a], keys[b]);
    require(result != std::partial_ordering::unordered, "NaN cannot be sorted");
    return reverse ? std::is_gt(result) : std::is_lt(result);
  });
  List sorted;
  sorted.reserve(items.size());
  for (const std::size_t place : places) sorted.push_back(items[place]);
  return sorted;
}

const Value* find_entry(const Dict& dict, const Value& key) {
  for (const auto& entry : dict) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void set_entry(Dict& dict, const Value& key, const Value& value) {
  require_key(key);
  for (auto& entry : dict) {
    if (equal(entry.first, key)) {
      entry.second = value;
      return;
    }
  }
  dict.emplace_back(key, value);
}

}  // namespace keel::jinja
