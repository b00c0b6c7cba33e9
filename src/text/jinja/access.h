#pragma once

#include "text/jinja/value.h"

namespace keel::jinja {

// `value.name`: a method or attribute, else an item, else Undefined.
Value get_attribute(const Value& value, const Value& name);
// `value[key]`: an item, else a method or attribute, else Undefined.
Value get_item(const Value& value, const Value& key);
// `value[start:stop:step]`, with None for a bound that is left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace keel::jinja
