#include "server/form/multipart.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <optional>
#include <utility>

#include "base/error.h"

namespace keel {
namespace {

constexpr std::string_view kBreak = "\r\n";
constexpr std::size_t kLongestBoundary = 256;  // RFC 2046 allows 70, which not all clients heed

[[noreturn]] void malformed(std::string_view why) {
  refuse("", "the request's body is not valid multipart/form-data: {}", why);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

bool is_word(std::string_view text, std::string_view lowercase) {
  return std::ranges::equal(trimmed(text), lowercase,
                            [](unsigned char sent, char own) { return std::tolower(sent) == own; });
}

// Returns what comes before `mark`, and leaves what comes after it.
std::string_view cut(std::string_view& rest, std::string_view mark) {
  const std::string_view before = rest.substr(0, rest.find(mark));
  rest.remove_prefix(std::min(before.size() + mark.size(), rest.size()));
  return before;
}

std::string cut_parameter_value(std::string_view& rest) {
  rest = trimmed(rest);
  if (!rest.starts_with('"')) return std::string(trimmed(cut(rest, ";")));
  std::string value;
  for (rest.remove_prefix(1); !rest.empty() && rest.front() != '"'; rest.remove_prefix(1)) {
    if (rest.front() == '\\' && rest.size() > 1) rest.remove_prefix(1);
    value += rest.front();
  }
  cut(rest, ";");
  return value;
}

// Looks `name` up in a list such as `name="a"; filename=b`.
std::optional<std::string> parameter(std::string_view list, std::string_view name) {
  while (!list.empty()) {
    const std::string_view key = cut(list, "=");
    std::string value = cut_parameter_value(list);
    if (is_word(key, name)) return value;
  }
  return std::nullopt;
}

}  // namespace

MultipartParser::MultipartParser(std::string_view content_type) {
  if (!is_word(cut(content_type, ";"), "multipart/form-data")) {
    refuse("", "the request's Content-Type must be multipart/form-data, as from curl -F");
  }
  const std::string boundary = parameter(content_type, "boundary").value_or("");
  if (boundary.empty()) malformed("its Content-Type names no boundary");
  if (boundary.size() > kLongestBoundary) malformed("its boundary is too long");
  delimiter_ = "\r\n--" + boundary;
}

void MultipartParser::take(std::string_view bytes) {
  pending_ += bytes;
  std::string_view rest = pending_;
  while (state_ != State::epilogue) {
    if (!(state_ == State::header ? read_header(rest) : read_content(rest))) break;
  }
  pending_.erase(0, state_ == State::epilogue ? pending_.size() : pending_.size() - rest.size());
}

Form MultipartParser::finish() {
  if (state_ != State::epilogue) malformed("it ends before its closing boundary");
  return std::move(form_);
}

bool MultipartParser::read_content(std::string_view& rest) {
  // Unlike find(), this takes linear time whatever the content.
  const auto* found = static_cast<const char*>(
      memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  const std::size_t certain = found != nullptr
                                  ? found - rest.data()
                                  : rest.size() - std::min(rest.size(), delimiter_.size() - 1);
  keep(rest.substr(0, certain));
  rest.remove_prefix(certain);
  if (found == nullptr) return false;
  rest.remove_prefix(delimiter_.size());
  state_ = State::header;
  return true;
}

bool MultipartParser::read_header(std::string_view& rest) {
  constexpr std::string_view kBlankLine = "\r\n\r\n";
  if (rest.starts_with("--")) {
    state_ = State::epilogue;
    return true;
  }
  if (rest.substr(0, kMaxHeaderBytes).find(kBlankLine) == rest.npos) {
    if (rest.size() >= kMaxHeaderBytes) malformed("a part's header is too long");
    return false;
  }
  std::string_view header = cut(rest, kBlankLine);
  if (!trimmed(cut(header, kBreak)).empty()) malformed("its boundary occurs inside a part");
  begin_part(header);
  return true;
}

void MultipartParser::begin_part(std::string_view header) {
  if (form_.texts.size() + form_.files.size() == kMaxParts) {
    refuse("", "the form has more than {} parts", kMaxParts);
  }
  std::string_view disposition;
  while (!header.empty()) {
    std::string_view value = cut(header, kBreak);
    const std::string_view key = cut(value, ":");
    if (is_word(key, "content-disposition") && is_word(cut(value, ";"), "form-data")) {
      disposition = value;
    } else if (is_word(key, "content-transfer-encoding") && !is_word(value, "binary") &&
               !is_word(value, "8bit") && !is_word(value, "7bit")) {
      malformed("a part has a Content-Transfer-Encoding");
    }
  }
  std::optional<std::string> name = parameter(disposition, "name");
  if (!name) malformed("a part has no Content-Disposition of form-data with a name");
  // Errors quote the name, and would end there.
  if (name->find('\0') != name->npos) malformed("a part's name has a null byte");
  if (parameter(disposition, "filename") || parameter(disposition, "filename*")) {
    state_ = State::file;
    form_.files.push_back({std::move(*name), spool_->size()});
  } else {
    state_ = State::text;
    form_.texts.push_back({std::move(*name)});
  }
}

void MultipartParser::keep(std::string_view content) {
  if (state_ == State::file) {
    spool_->append(content);
    form_.files.back().size += content.size();
  } else if (state_ == State::text) {
    Form::Text& part = form_.texts.back();
    text_bytes_ += content.size();
    if (text_bytes_ > kMaxTextBytes) {
      refuse(part.name, "{} is too long: the parts with no file name may have {} in all", part.name,
             format_bytes(kMaxTextBytes));
    }
    part.value += content;
  }
}

}  // namespace keel
