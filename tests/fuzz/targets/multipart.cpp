#include "server/form/multipart.h"

#include <optional>
#include <tuple>

#include "base/error.h"
#include "fuzz/targets/targets.h"

namespace keel::fuzz {
namespace {

// Whether it is a file, its name and its content.
using FormPart = std::tuple<bool, std::string, std::string>;

// Empty if the body is refused.
std::optional<Form> read_form(std::string_view content_type, std::string_view body,
                              std::size_t first_piece, std::size_t later_pieces) {
  try {
    MultipartParser parser(content_type);
    for (std::size_t piece = first_piece; !body.empty(); piece = later_pieces) {
      parser.take(body.substr(0, piece));
      body.remove_prefix(std::min(piece, body.size()));
    }
    return parser.finish();
  } catch (const InvalidRequest& refusal) {
    note_refusal(refusal);
    return std::nullopt;
  }
}

std::optional<std::vector<FormPart>> parts_of(const std::optional<Form>& form) {
  if (!form) return std::nullopt;
  std::vector<FormPart> parts;
  for (const Form::Text& text : form->texts) parts.emplace_back(false, text.name, text.value);
  for (const Form::File& file : form->files) {
    expect(file.offset + file.size <= form->spool->size(), "a file lies within the spool");
    std::string content(file.size, '\0');
    form->spool->read(file.offset, std::as_writable_bytes(std::span(content)));
    parts.emplace_back(true, file.name, std::move(content));
  }
  return parts;
}

}  // namespace

// The sections are the Content-Type and the body.
void multipart(std::string_view input) {
  const std::size_t split = std::hash<std::string_view>()(input);
  const std::string_view type = cut_section(input);
  const std::optional<Form> form = read_form(type, input, input.size(), input.size());
  const auto parts = parts_of(form);
  expect(parts_of(read_form(type, input, 1, 1)) == parts,
         "a body gives the same parts a byte at a time");
  expect(parts_of(read_form(type, input, split % (input.size() + 1), input.size())) == parts,
         "a body gives the same parts wherever it is split");
  if (!form) return;
  for (const auto& [is_file, name, content] : *parts) {
    expect(input.find(content) != input.npos, "a part's content comes from the body");
  }
  form->to_json();
  form->file("file");
}

}  // namespace keel::fuzz
