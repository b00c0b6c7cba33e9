#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace keel::jinja {

// One of + - * / // % ** ~, as Python and Jinja define them.
Value arithmetic(std::string_view op, const Value& left, const Value& right);
// One of == != < <= > >=, `in` and `not in`.
bool compare(std::string_view op, const Value& left, const Value& right);
bool equal(const Value& left, const Value& right);

// `items`, stably ordered by their `keys`.
List sort_by(const List& items, const List& keys, bool reverse);

// Null if `key` is not there.
const Value* find_entry(const Dict& dict, const Value& key);
void set_entry(Dict& dict, const Value& key, const Value& value);

}  // namespace keel::jinja
