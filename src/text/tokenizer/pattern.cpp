#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "text/tokenizer/regex_dialect.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(std::string_view source) {
    const std::string translated = to_pcre2_syntax(source);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units(translated), translated.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr));
    if (!code_) fail("the regex {} is not valid: {}", source, describe(error));
    // Where executable memory is forbidden this fails, and matches are interpreted.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
    // Backing out of a long run of spaces is linear, but passes the default limits.
    pcre2_set_match_limit(limits_.get(), std::numeric_limits<std::uint32_t>::max());
    pcre2_set_depth_limit(limits_.get(), std::numeric_limits<std::uint32_t>::max());
  }

  std::optional<Match> find(std::string_view text, std::size_t from) const {
    thread_local const Owned<pcre2_match_data> found(pcre2_match_data_create(1, nullptr),
                                                     pcre2_match_data_free);
    // PCRE2's own UTF check would read the rest of the text at every call.
    const auto run = [&](std::uint32_t options) {
      return pcre2_match(code_.get(), units(text), text.size(), from, PCRE2_NO_UTF_CHECK | options,
                         found.get(), limits_.get());
    };
    int result = run(0);
    // A group repeated over a long run outgrows the JIT's stack; the interpreter uses the heap.
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = run(PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) refuse("", "the tokenizer's regex fails on this text: {}", describe(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(found.get());
    return Match{bounds[0], bounds[1]};
  }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> limits_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<Regex>(source);
  return pattern;
}

std::optional<Pattern::Match> Pattern::find(std::string_view text, std::size_t from) const {
  if (regex_) return regex_->find(text, from);
  const std::size_t begin = text.find(literal_, from);
  if (begin == std::string_view::npos) return std::nullopt;
  return Match{begin, begin + literal_.size()};
}

void Pattern::partition(std::string_view text, Visitor visit) const {
  if (text.empty()) return;
  std::size_t done = 0;
  bool matched = false;
  for (std::size_t from = 0; const auto match = find(text, from);) {
    // An empty match does not count where the last one ended.
    if (matched && match->end == done) {
      if (done == text.size()) break;
      from = done + first_character(text.substr(done)).size;
      continue;
    }
    if (match->begin > done) visit(done, match->begin, false);
    visit(match->begin, match->end, true);
    from = done = match->end;
    matched = true;
  }
  if (done < text.size()) visit(done, text.size(), false);
}

std::string Pattern::replace(std::string_view text, std::string_view with) const {
  std::string replaced;
  replaced.reserve(text.size());
  partition(text, [&](std::size_t begin, std::size_t end, bool is_match) {
    replaced += is_match ? with : text.substr(begin, end - begin);
  });
  return replaced;
}

bool Pattern::is_one_character() const {
  return !literal_.empty() && first_character(literal_).size == literal_.size();
}

}  // namespace keel::tokenizer
