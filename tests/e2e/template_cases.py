"""Templates that exercise the language. What each should give is left to transformers."""

MESSAGES = [
    {"role": "system", "content": " Be brief. \n"},
    {"role": "user", "content": "Où est <b>l'été</b>? 🌞"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "tide", "arguments": {"port": "north", "n": 2.0}}}],
    },
    {"role": "tool", "content": '{"high": "06:10"}'},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nAt six."},
    {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Thanks "}]},
]

VARIABLES = {
    "s": "héllo wörld 🌞!",
    "n": [3, 1, 2],
    "d": {"b": 1, "a": [True, None], "items": "own"},
    "odd": "q'\"\\\n\r\t\b\f\x00\x7f\x85\xa0\u200b\u2028é🌞\U000e0001",
    "big": 2**64 - 1,
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 25}, {"name": "Cy", "age": 30}],
}

# One a line, each printed as {{ [line] }} so that types show.
EXPRESSIONS = r"""
1, -2, 0x1F, 0o17, 0b11, 1_000, big, big + 1, true, False, none, (), (1,), (1, 2), {}, nothing
1.0, 0.1 + 0.2, 1e15, 1e16, 1.5e300, 1e-4, 1e-5, -0.0, 5e-324, 123456789.125, 1_0.5E+2
'a' "b", '\x41\101\u00e9\U0001F31E\a\v\0', '\q\é', "it's", 'say "x"', '}}', '%}', odd
7 // 2, -7 // 2, 7 // -2, -7 % 3, 7 % -3, 7 / 2, 4 / 2, 7.5 // 2, -7.5 % 2, 1 // 0.1, 5 % -1
2 ** 10, 2 ** -1, 2.0 ** 3, 2 ** 3 ** 2, -n[0] ** 2, true + true, +true, - - 1, 1 + 2 * 3 - 4
'ab' * 2, 2 * [1], (1,) * 2, 'a' * -1, [1] + [2], (1,) + (2,), 1 ~ none ~ nothing ~ [1], 'a' ~ 2 * 3
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0 == true, 'a' < 'é', [1, 2] < [1, 3], [1] <= [1], (1,) == [1]
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, none == none, nothing == missing, nothing == none, '1' != 1
'ö' in s, '' in '', 4 not in n, 'a' in d, 1 in nothing, not 1 in n, 1 in d.values(), nothing in n
0 or '', [] or 'x', 1 and 'y', none and 1, not nothing, not 0.0, not {}, 1 or 0 and 0
1 if n else 2, 1 if none, 1 if 0 else 2 if 0 else 3, ('x' if 0) ~ 'y', 'a' ~ 'b' if 0 else 'c'
n[0], n[-1], n[3], n[-4], n.0, [[1, 2]].0.1, n[true], n['x'], n[none], s[1], s[-2], s[99], none.x
n[::-1], n[1:], n[:-1], n[5:], n[-9:9], n[2:0:-1], n[::2], n[:none], (1, 2)[1:], n[1:0], n[::-9]
s[::-1], s[1:4], s[-3:], s[::3], s[-2::-4], s[9:2:-2], s[4:4], 'abcdef'[4:0:-3], ''[::-1]
d.b, d['a'][1], d.zz, d['items'], d.items is callable, {}['items'] is defined, d.pop is defined
{1: 'a', 1.0: 'b', true: 'c', none: 0, (1, 2): 3}, {'a': {'b': {'c': 1}}}, [1, 2,], dict(d, z=1)
d.get('b'), d.get('z'), d.get('z', 5), d.keys(), d.values(), d.items(), d.copy(), dict([(1, 2)])
n.index(2), n.count(1), n.copy(), s.title is defined, s.text is defined, n.append is defined
range(3) | list, range(1, 7, 2) | list, range(3, -1, -1) | list, range(0) | list, range(9)[-2]
' a\u3000\x1c'.strip(), '\n\na\n'.lstrip('\n'), 'xéaéx'.strip('éx'), ' a '.rstrip(), 'a'.strip('')
' a  b c '.split(), 'a,,b'.split(','), ' a b c '.split(none, 1), ''.split(), ''.split(',')
'a b c'.split(' ', maxsplit=1), ' a b c '.rsplit(none, 1), 'aaa'.rsplit('aa'), s.rsplit('l', 1)
'a\r\nb\n\nc\x0bd\n'.splitlines(), 'a\r\nb'.splitlines(true), s.partition('l'), s.rpartition('z')
s.startswith('hé'), s.endswith(('x', '!')), s.startswith('l', 2), s.endswith('é', 0, 2)
s.find('w'), s.rfind('l'), s.find('z'), s.find('l', -7), s.find('', 99), s.index('🌞'), s.count('l')
s.replace('l', 'L'), s.replace('l', '', 2), 'éa'.replace('', '-'), s.removeprefix('hé'), s.count('')
s.upper(), 'ÉΣ ΟΔΟΣ İ'.lower(), 'straße ﬁn'.upper(), "it's a_b 1st".title(), 'ßA b'.capitalize()
'ab'.center(5), 'a'.center(4, '*'), 'é'.ljust(3), 'é'.rjust(3, '🌞'), '-5'.zfill(4), '-'.join(d)
'12'.isdigit(), ''.isdigit(), ' \n'.isspace(), 'é'.isalpha(), 'a1'.isalnum(), 'a1'.islower()
'%s and %r' % ('a', 'b'), '%5d|%-5d|%05d|%+d|%x' % (1, 2, -3, 4.9, 255), '%s' % n, '100%%' % ()
'%.2f %e %g %8.3f' % (2.675, 1234.5, 1e-7, -1), '%(b)s %(a)s' % d, '%.2s|%4s' % (s, 'é'), '%s' % d
'{} {}'.format(1, none), '{1}{0}{1}'.format('a', 'b'), '{x!r} {{}}'.format(x=s), '{0[a]}'.format(d)
'{:>4}|{:*^6}|{:04d}|{:,}|{:.1%}|{:8.2f}|{:b}|{:5}'.format('é', 'abc', -7, 1234567, 0.25, 2, 5, 1.5)
nothing | default('x'), none | default('x'), '' | d('x', true), nothing | default, nothing | d(none)
' a ' | trim, none | trim, nothing | trim, 5 | string, 'xax' | trim('x'), d | string, -1 | abs
s | upper, 'ÉA' | lower, 'aB cD' | capitalize, "it's a-b (c) x_y" | title, s | wordcount
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent(width='> '), 'a' | center(4)
'aaa' | replace('a', 1, 2), '%s-%s' | format(1, 2), '%(a)s' | format(a=1), s | truncate(9, leeway=0)
'12' | int, ' -1_0 ' | int, '1.9' | int, 'x' | int(7), none | int, -2.9 | int, true | int, '' | int
'1e3' | float, 'x' | float, 2 | float, '-inf' | float, '.5' | float, '18446744073709551615' | int
2.5 | round, 2.675 | round(2), 3 | round, 2.11 | round(1, 'ceil'), -0.5 | round(0, 'floor')
'<a href="x">&\'' | e, '<' | e | e, '<' + ('>' | safe) + '&', '<' ~ ('>' | safe), ' <' | safe | trim
s | length, d | count, nothing | length, s | list, d | list, nothing | list, d | items | list
n | first, n | last, s | last, d | first, [] | first, n | reverse | list, s | reverse
n | join, n | join(', '), people | join('/', attribute='name'), d | join('-'), nothing | join
n | sort, ['b', 'C', 'a'] | sort(reverse=true), ['b', 'C'] | sort(case_sensitive=true), d | dictsort
people | sort(attribute='age,name'), people | sort(true, attribute='age'), 'aAb' | unique | list
n | min, n | max, [] | max, people | max(attribute='age'), n | sum, people | sum('age', 1)
n | map('string') | list, people | map(attribute='x', default=0) | list, n | batch(2, 0) | list
messages | map(attribute='tool_calls.0.function.name', default='-') | list, none | map('e') | list
n | select('odd') | list, n | reject('in', [1, 2]) | list, [0, 1] | select | list, not [] | select
messages | selectattr('role', 'equalto', 'user') | list, messages | rejectattr('content') | list
messages | selectattr('tool_calls', 'undefined') | map(attribute='role') | map('upper') | join(' ')
1 is number, true is number, true is integer, 1.0 is float, 1 is boolean, 1 is true, false is false
s is string, d is mapping, d is sequence, s is iterable, none is iterable, nothing is iterable
none is none, 1 is not none, nothing is defined, d.x is undefined, nothing is sequence, 1 is mapping
4 is even, 6 is divisibleby 3, 1 is in n, 1 is eq 1, 2 is gt(1), 1 is le 0, 'a' is lower, 1 is ne 1
true is sameas true, 1 is sameas true, n is sameas n, not 1 is odd, d.keys() is sequence
messages | tojson, odd | tojson, odd | tojson(ensure_ascii=true), big | tojson, (1, 1e22) | tojson
d | tojson(indent=2), [[], {}, [{}]] | tojson(indent=0), d | tojson(indent='\t', sort_keys=true)
d | tojson(separators=(',', ':')), {1: 2, none: 3, 1.5: false} | tojson, 'nan' | float | tojson
bos_token, eos_token, unk_token, pad_token, sep_token, tools, documents, add_generation_prompt
strftime_now('%Y|%%|%z') | length, strftime_now('%d %b %Y') | length, strftime_now is defined
""".strip().splitlines()

WHITESPACE = [
    "a\n  {% if 1 %}\n  b\n\t{% endif %}\n\nc\n",
    "  {% if 1 %}  a {% endif %} \n  {{ 1 }}\n\n",
    "a \n {%- if 1 -%} \n b \n {{- 1 -}} \n c {%- endif %}",
    "  {%+ if 1 +%}\n a\n  {%+ endif %}\n  {{+ 1 }}",
    "a\n  {# x {{ #}\n b {#- y -#} c\n  {#+ z +#}\nd{#-#} e",
    "{% if 1 %}\n  {% if 1 %}a{% endif %}  {% endif %}{{ 1 }}  {% if 1 %}b{% endif %}",
    "a\n  {% raw %}\n {{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "a\r\n  {% if 1 %}\r\nb\rc{{ 'x\r\ny' }}{% endif %}\r\n\r\n",
    "\ufeff  {% if 1 %}\n\u3000{% endif %}\xa0{{- 1 }}",
    "{ {{ 1 }} } {{ {'a': {'b': 1}}}} {{ 'a\\\nb' }} #} %} {",
    "{{ 1, 2 }}{{ none }}{{ nothing }}{{ 1.0 }}{{ true }}{{ 5 -}} {{ 5 - 1 }}",
]

STATEMENTS = [
    "{% for x in n %}{% if x == 1: %}a{% elif x == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for x in n %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b')] }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ x }}{{ loop.last }}{{ loop.length }}{% endfor %}",
    "{% for x in nothing %}a{% else %}b{% endfor %}{% for x in n if 0 %}{% else %}c{% endfor %}",
    "{% for x in n %}{% if x == 3 %}{% continue %}{% endif %}{{ x }}{% break %}"
    "{% else %}!{% endfor %}",
    "{% for k, (a, b) in {'x': 'yz'}.items() %}{{ k, a, b }}{% endfor %}{{ k }}",
    "{% for x in n %}{% for y in s[:2] if loop.first %}{{ loop.index }}{% endfor %}"
    "{{ loop.index }}{% endfor %}",
    "{% set ns = namespace(go=true) %}{% for x in n if ns.go %}{{ x }}{% set ns.go = x > 1 %}"
    "{% endfor %}",
    "{% set x = 0 %}{% for i in n %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}",
    "{% if 1 %}{% set x = 1 %}{% endif %}{{ x }}{% if 0 %}{% set s = 1 %}{% endif %}{{ s }}",
    "{% for i in n %}[{{ s }}]{% endfor %}{% set s = 1 %}",
    "{% for i in n %}[{{ s }}]{% endfor %}{% set s = s %}",
    "{% set s %}<{{ s }}>{% set y = 1 %}{% endset %}{{ s }}{{ y }}",
    "{% set a, b = 1, 2 %}{% set (b, a) = a, b %}{% set t = 1, %}{{ a, b, t }}",
    "{% set x | trim | upper %} a {% endset %}{{ x }}{% filter replace('a', 1) %}ab{% endfilter %}",
    "{% set ns = namespace({'a': 1}, b=[]) %}{% for i in n %}{% set ns.b = ns.b + [i] %}"
    "{% endfor %}{% set ns.c %}c{% endset %}{{ ns.a, ns['b'], ns.c, ns.d, ns is mapping }}",
    "{% with a = 1, s = s[0] %}{{ a, s }}{% set z = 1 %}{% endwith %}{{ a, s, z }}",
    "{% macro f(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ f(1) ~ f(c=2, a=3) ~ f() }}",
    "{% macro f(i) %}{{ i }}{% if i %}{{ f(i - 1) }}{% endif %}{% endmacro %}{{ f(60) | length }}",
    "{% macro f() %}{{ g() }}{{ x }}{{ i }}{% set x = 9 %}{% endmacro %}{% macro g() %}g"
    "{% endmacro %}{% set x = 1 %}{% for i in n %}{{ f() }}{% endfor %}{{ x }}",
    "{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, z=3) }}",
    "{% macro f() %}<{{ caller(1) }}>{% endmacro %}{% call(a) f() %}{{ a, s }}{% endcall %}",
    "{% macro f(ns) %}{% set ns.x = 2 %}{% endmacro %}{% set ns = namespace() %}"
    "{{ f(ns) }}{{ ns.x }}",
    "a\n  {% generation %}\n{% set x = 1 %}{{ x }}\n  {%- endgeneration %}\n{{ x }}",
    "{% if 0 %}{{ 1 | unheard_of }}{% endif %}{{ 1 | unheard_of if 0 }}ok",
    "{% set g = n | select %}{{ 3 in g }}{% for x in g %}{% break %}{% endfor %}{{ g | list }}",
    "{{ [1, 'a'] | select('lt', 2) | first }}{% set unused = n | map('unheard_of') %}",
    "{% macro f(a, b, c) %}{{ a, b, c }}{% endmacro %}{{ f(0, *n[:1], **{'c': 2}) ~ f(*n) }}",
    "{% set odds = n | select('odd') %}{{ odds | first }}{{ odds | list }}{{ odds | list }}",
]

# Each of these fails in transformers.
FAILURES = r"""
{{ nothing.x }}
{{ d.x.y }}
{{ nothing + 1 }}
{{ nothing() }}
{{ nothing | tojson }}
{{ nothing | int }}
{{ nothing in s }}
{{ 'a' + 1 }}
{{ 'a' + messages[2].content }}
{{ 'a' in messages[2].content }}
{{ messages[2].content.strip() }}
{{ messages[2].content[:1] }}
{{ messages[2].content | length }}
{{ 1 + 2 ~ 3 }}
{{ n + (1,) }}
{{ 1 < 'a' }}
{{ 1 / 0 }}
{{ n[::0] }}
{{ n in d }}
{{ n | select | length }}
{{ n | select | tojson }}
{{ s | items | list }}
{{ s.split('') }}
{{ s.index('z') }}
{{ s.startswith(['h']) }}
{{ ', '.join(n) }}
{{ '%s %s' % 1 }}
{{ '%s' % (1, 2) }}
{{ '%d' % 'a' }}
{{ '{} {}'.format(1) }}
{{ s | trim(1, 2) }}
{{ n.append(1) }}
{{ d.update({}) }}
{{ s.__class__.__name__ }}
{{ range(100001) }}
{{ range(1.5) }}
{{ raise_exception('no') }}
{{ 1 | unheard_of }}
{{ }}
{{ (1 }}
{{ f(a=1, 2) }}
{{ dict(b=1, **d) }}
{% for x in none %}{% endfor %}
{% for a, b in [n] %}{% endfor %}
{% set d.b = 2 %}
{% set true = 2 %}
{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}
{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}
{% do n.count(1) %}
{% include 'config.json' %}
{% if 1 %}
{% endif %}
{% continue %}
{# open
""".strip().splitlines()
