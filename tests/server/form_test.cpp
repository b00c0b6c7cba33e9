#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/form/multipart.h"

namespace keel {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr char kType[] = "multipart/form-data; boundary=edge";
constexpr char kEnd[] = "--edge--\r\n";

std::string part(std::string_view parameters, std::string_view content) {
  return fmt::format("--edge\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", parameters,
                     content);
}

Form parse(std::string_view body, std::size_t step = 16384, std::string_view type = kType) {
  MultipartParser parser(type);
  for (std::size_t at = 0; at < body.size(); at += step) parser.take(body.substr(at, step));
  return parser.finish();
}

std::string content_of(const Form& form, const std::string& name) {
  const Form::File& file = form.file(name);
  std::string content(file.size, '?');
  form.spool->read(file.offset, std::as_writable_bytes(std::span(content)));
  return content;
}

TEST(Multipart, PartsAreTheSameHoweverTheBytesArrive) {
  const std::string tricky = "\r\n--edg\r\n\r\n--edg\0\xff--edge\r\n\r"s;
  const std::string body = "preamble\r\n" + part(R"(name="prompt")", "a\r\nb") +
                           part(R"(name="file"; filename="a.wav")", tricky) +
                           part(R"(name="mask"; filename="")", "") + kEnd + "epilogue";
  for (std::size_t step = 1; step <= body.size(); ++step) {
    const Form form = parse(body, step);
    EXPECT_EQ(content_of(form, "file"), tricky);
    EXPECT_EQ(content_of(form, "mask"), "");
    EXPECT_EQ(form.to_json()->dump(), R"({"prompt":"a\r\nb","file":{},"mask":{}})");
  }
}

TEST(Multipart, ReadsTheHeadersOfOtherClients) {
  const std::string body =
      "--a=b; c \t\r\nContent-Type: audio/wav\r\ncontent-transfer-encoding: BINARY\r\n"
      "content-disposition: Form-Data; name=file; filename*=utf-8''a.wav\r\n\r\none\r\n"
      "--a=b; c\r\nContent-Disposition: form-data;filename=\"x\\\"; name=no\" ; NAME=\"b\"\r\n\r\n"
      "two\r\n--a=b; c--";
  const Form form = parse(body, 7, R"(Multipart/Form-Data; charset=utf-8; boundary="a=b; c")");
  EXPECT_EQ(content_of(form, "file"), "one");
  EXPECT_EQ(content_of(form, "b"), "two");
}

TEST(Multipart, FilesBeyondTheSpoolsMemoryComeBackWhole) {
  std::string large(3 * Spool::kMemoryBytes + 17, '\0');
  for (std::size_t i = 0; i < large.size(); ++i) large[i] = static_cast<char>(i % 251);
  const Form form = parse(part("name=a; filename=a", "first") + part("name=b; filename=b", large) +
                          part("name=c; filename=c", "last") + kEnd);
  EXPECT_EQ(content_of(form, "a"), "first");
  EXPECT_TRUE(content_of(form, "b") == large);
  EXPECT_EQ(content_of(form, "c"), "last");
  std::byte beyond{};
  EXPECT_THROW(form.spool->read(form.spool->size(), {&beyond, 1}), Error);
}

TEST(Multipart, ABodyThatIsCutShortIsRefused) {
  const std::string body = part("name=a", "1") + part("name=b; filename=b", "2") + "--edge--";
  for (std::size_t size = 0; size < body.size(); ++size) {
    EXPECT_THROW(parse(body.substr(0, size)), InvalidRequest) << size;
  }
}

TEST(Multipart, SaysWhatIsWrong) {
  const auto expect = [](const std::string& body, const char* message, const char* type = kType) {
    EXPECT_THAT([&] { parse(body + kEnd, 1000, type).to_json(); },
                ThrowsMessage<InvalidRequest>(HasSubstr(message)));
  };
  expect("", "must be multipart/form-data", "application/json");
  expect("", "no boundary", "multipart/form-data");
  expect(part("filename=a", ""), "with a name");
  expect(part("name=a", "\r\n--edges\r\n\r\n"), "inside a part");
  expect(part("name=a\r\nContent-Transfer-Encoding: base64", ""), "Content-Transfer-Encoding");
  expect(part("name=" + std::string(MultipartParser::kMaxHeaderBytes, 'a'), ""), "header");
  expect(part("name=prompt", "\xff"), "prompt is not UTF-8");
  const std::string half(MultipartParser::kMaxTextBytes / 2 + 1, 'a');
  expect(part("name=a", half) + part("name=b", half), "b is too long");
  std::string many;
  for (std::size_t i = 0; i <= MultipartParser::kMaxParts; ++i) many += part("name=a", "");
  expect(many, "more than 256 parts");
}

TEST(Form, TextsBecomeTheValuesThatTheySpell) {
  const Form form{{{"prompt", "12"},
                   {"seed", "18446744073709551615"},
                   {"temperature", ".5"},
                   {"stream", "True"},
                   {"language", ""},
                   {"a[]", "word"},
                   {"b", "-1"},
                   {"b", "nan"}}};
  EXPECT_EQ(form.to_json()->dump(),
            R"({"prompt":"12","seed":18446744073709551615,)"
            R"("temperature":0.5,"stream":true,"a":["word"],"b":[-1,"nan"]})");
}

}  // namespace
}  // namespace keel
