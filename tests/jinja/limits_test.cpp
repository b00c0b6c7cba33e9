#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/strings.h"
#include "text/jinja/syntax.h"

namespace keel::jinja {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string run(const Block& root) {
  const Budget budget;
  return render(root, {{"words", List{"a", "b"}}});
}

std::string error_of(const std::string& source) {
  try {
    return "no error: " + run(parse(source)).substr(0, 80);
  } catch (const Error& error) {
    return error.what();
  }
}

struct Failure {
  std::string source;
  std::string message;
};

// Runs `step` often, with `ns.x` starting as `start`.
std::string looped(const std::string& start, const std::string& step, int times = 100'000) {
  return fmt::format("{{% set ns = namespace(x={}) %}}{{% for i in range({}) %}}{}{{% endfor %}}",
                     start, times, step);
}

TEST(JinjaLimits, StopRunawayTemplates) {
  const std::string doubled = looped("[]", "{% set ns.x = [ns.x, ns.x] %}", 100);
  const Failure failures[] = {
      {"{{ range(100001) }}", "100000 items"},
      {"{{ range(0, -(2**100), -1) }}", "100000 items"},
      {looped("range(100000)", "{{ -1 in ns.x }}"), "steps"},
      {looped("[]", "{% set ns.x = ns.x | select %}"), "200 levels"},
      {looped("[]", "{% set ns.x = [namespace(x=ns.x)] | map(attribute='x') | map('list') %}",
              5000) +
           "{{ ns.x | list }}",
       "1000 levels"},
      {looped("'x' * 10000000", "{{ 'y' in ns.x }}"), "steps"},
      {looped("'x'", "{% set ns.x = ns.x + ns.x %}"), "64 MiB"},
      {looped("'x' * 1000000", "{{ ns.x }}"), "64 MiB"},
      {looped("[]", "{% set ns.x = ns.x + ['x' * 30000000] %}"), "512 MiB"},
      {looped("[1]", "{% set ns.x = ns.x + ns.x %}"), "1000000 items"},
      {looped("[]", "{% set ns.x = [ns.x] %}"), "200 levels"},
      {looped("[]", "{% set ns.x = {'a': ns.x}.get %}"), "200 levels"},
      {looped("2", "{% set ns.x = ns.x * 2 %}"), "128 bits"},
      {doubled + "{{ ns.x == ns.x }}", "steps"},
      {"{{ 'x' * 10**30 }}", "64 MiB"},
      {"{{ [0] * 10**30 }}", "1000000 items"},
      {"{{ 2 ** (10**30) }}", "128 bits"},
      {"{{ ('x' * 2000000) | list }}", "1000000 items"},
      {"{{ ('x' * 99999).replace('x', 'y' * 99999) }}", "64 MiB"},
      {"{{ range(99999) | join('y' * 99999) }}", "64 MiB"},
      {"{{ '%99999999999s' % 'x' }}", "64 MiB"},
      {"{{ [[1]] | tojson(indent=10**12) }}", "64 MiB"},
      {"{{ 'x'.center(10**12) }}", "64 MiB"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "1000 levels"},
      {"{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "1000 levels"},
      {"{{ " + repeat("(", 50'000) + repeat(")", 50'000) + " }}", "levels"},
      {"{{ " + repeat("not ", 50'000) + " }}", "levels"},
      {"{{ " + repeat("-", 50'000) + " }}", "levels"},
      {"{{ 1" + repeat("+1", 50'000) + " }}", "levels"},
      {"{{ x" + repeat("|d", 50'000) + " }}", "levels"},
      {"{% set " + repeat("(", 50'000) + repeat(")", 50'000) + " %}", "levels"},
      {repeat("{% if x %}", 20'000), "levels"},
      {repeat("x", 2'000'000), "1 MiB"},
  };
  for (const auto& [source, message] : failures) {
    EXPECT_THAT(error_of(source), HasSubstr(message)) << source.substr(0, 200);
  }
}

// Under the sanitizers this also shows that nothing leaks and no destructor recurses.
TEST(JinjaLimits, NamespacesMayFormChainsAndCycles) {
  const std::string chain = looped("none", "{% set ns.x = namespace(next=ns.x, root=ns) %}");
  EXPECT_EQ(run(parse(chain + "{{ ns.x.next.root == ns }}")), "True");
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  const Failure failures[] = {
      {"a\n\n{{ missing.field }}", "line 3: 'missing' is undefined"},
      {"a\r\n{{ 1 +\r\n 'a' }}", "line 2: '+' does not apply to int and str"},
      {"{# \n #}{{ raise_exception('No.') }}", "line 2: No."},
      {"{% macro f() %}\n{{ 1 // 0 }}{% endmacro %}\n{{ f() }}", "line 2: division by zero"},
      {"\n{% if x %}", "line 2: 'endif' is missing"},
      {"{% for x in y %}\n{% endif %}", "line 2: the tag 'endif' is out of place"},
      {"\n{{ 'abc }}", "line 2: a string is not closed"},
      {"{{ 1 2 }}", "line 1: expected '}}', found a number"},
      {"{% break %}", "line 1: 'break' is outside a loop"},
      {"\xff", "the text is not UTF-8"},
      {"{{ words.append(1) }}", "line 1: 'append' is not allowed"},
      {"{{ words.__class__.__mro__ }}", "line 1: list has no member '__class__'"},
      {"\n{% include 'other.jinja' %}", "line 2: the tag 'include' is not supported"},
      {"{% import 'a' as b %}", "line 1: the tag 'import' is not supported"},
      {"\n{{ words | random }}", "line 2: the filter 'random' is not supported"},
      {"{% if words %}\n{{ 1 is prime }}{% endif %}", "line 2: the test 'prime' is not supported"},
      {"{% for x in words recursive %}", "line 1: recursive loops are not supported"},
      {"{{ 'a'.swapcase() }}", "line 1: 'swapcase' of str is not supported"},
      {"{{ words | map('upper') }}", "line 1: printing a generator is not supported"},
      {"{{ '%c' % 65 }}", "line 1: the format '%c' is not supported"},
      {looped("0", "{% macro f() %}{% endmacro %}{% set ns.x = f %}", 1) + "{{ ns.x() }}",
       "line 1: calling 'f' after its block has ended is not supported"},
      {"{% set ns = namespace() %}{% for w in words if w %}{% set ns.x = loop %}{% break %}"
       "{% endfor %}{{ ns.x.last }}",
       "line 1: looking into a loop that has ended is not supported"},
  };
  for (const auto& [source, message] : failures) {
    EXPECT_THAT(error_of(source), StartsWith(message)) << source;
  }
}

constexpr std::string_view kSample =
    "{% macro f(a, b='é\\n') -%} {{ '%3s{:>2}'.format(a[::-1]) % b }}{% endmacro %}{# note #}"
    "{% set ns = namespace(n=1.5) %}{% for i, w in {1: words[0]}.items() if w is not none %}"
    "{% set ns.n = ns.n + i %}{{ f(w | upper) ~ loop.last }}{% else %}{% raw %}{{{% endraw %}"
    "{% endfor %}{% set t | trim %} {{ words | tojson(indent=1) }}{% endset %}{{ t.split()[1:] }}";
constexpr std::string_view kSampleOutput = R"( é
 ATrue['"a",', '"b"', ']'])";

TEST(JinjaErrors, AMistypedTemplateRendersOrNamesALine) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string source(kSample);
    source.replace(random() % source.size(), random() % 4,
                   kSample.substr(random() % kSample.size(), random() % 4));
    EXPECT_THAT(error_of(source), testing::AnyOf(StartsWith("no error"), StartsWith("line "),
                                                 "the text is not UTF-8"))
        << source;
  }
}

TEST(JinjaThreads, ShareATemplate) {
  const Block root = parse(kSample);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i) EXPECT_EQ(run(root), kSampleOutput);
    });
  }
}

}  // namespace
}  // namespace keel::jinja
