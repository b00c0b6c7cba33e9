#include "server/transport/request_reader.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <limits>
#include <optional>
#include <utility>

#include "server/errors.h"
#include "server/form/multipart.h"

namespace keel::http {
namespace {

namespace beast = boost::beast;
using beast::http::field;

// Beast's string body reserves the whole length, though a form's only passes through.
struct PassingBody {
  using value_type = std::string;
  struct reader : beast::http::string_body::reader {
    using beast::http::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>&, beast::error_code& error) {
      error = {};
    }
  };
};

}  // namespace

class RequestReader::Parser {
 public:
  explicit Parser(const Options& options) : options_(options) {
    http.header_limit(kHeaderLimit);
    // The header settles which limit applies.
    http.body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  bool take(std::string& inbox, OnHeader on_header) {
    beast::error_code error;
    std::size_t used = 0;
    while (!error && used < inbox.size() && !http.is_done()) {
      const bool had_header = http.is_header_done();
      used += http.put(boost::asio::buffer(inbox) + used, error);
      if (!error && !had_header && http.is_header_done()) begin_body(on_header);
    }
    inbox.erase(0, used);
    if (form_) {
      form_->take(http.get().body());
      http.get().body().clear();
    }
    if (error == beast::http::error::need_more) {
      if (inbox.size() > kHeaderLimit) reject(beast::http::error::header_limit);
    } else if (error) {
      reject(error);
    }
    return http.is_done();
  }

  Request finish() {
    request_.body = std::move(http.get().body());
    if (form_) request_.form = form_->finish();
    return std::move(request_);
  }

  beast::http::request_parser<PassingBody> http;

 private:
  void begin_body(OnHeader on_header) {
    auto& message = http.get();
    const bool head = message.method() == beast::http::verb::head;
    request_ = {.method = head ? "GET" : std::string(message.method_string()),
                .path = path_of(message.target()),
                .authorization = message[field::authorization],
                .host = message[field::host],
                .origin = message[field::origin],
                .asked_headers = message[field::access_control_request_headers],
                .api_key = message["X-Api-Key"]};
    if (const std::size_t mark = message.target().find('?'); mark != beast::string_view::npos)
      request_.query = message.target().substr(mark + 1);
    if (beast::iequals(message[field::upgrade], "websocket")) note_upgrade(message);
    Framing framing{.chunks = message.version() >= 11,
                    .head_only = head,
                    .request_id = request_id_from(message["X-Request-Id"]),
                    .path = request_.path};
    if (on_header(request_, std::move(framing))) form_.emplace(message[field::content_type]);
    const std::uint64_t length = http.content_length().value_or(0);
    if (length > body_limit()) reject(beast::http::error::body_limit);
    http.body_limit(body_limit());
    if (!form_) message.body().reserve(length);
  }

  void note_upgrade(const beast::http::request<PassingBody>& message) {
    if (message.method() != beast::http::verb::get ||
        message[field::sec_websocket_version] != "13" ||
        message[field::sec_websocket_key].size() != 24) {
      throw ApiError(400, "a WebSocket needs a GET with version 13 and a Sec-WebSocket-Key");
    }
    request_.socket_key = message[field::sec_websocket_key];
    request_.socket_protocols = message[field::sec_websocket_protocol];
    // A browser can set no header, so it offers its key as a protocol.
    constexpr beast::string_view kPrefix = "openai-insecure-api-key.";
    for (const beast::string_view name : beast::http::token_list(request_.socket_protocols)) {
      if (name.starts_with(kPrefix)) request_.api_key = name.substr(kPrefix.size());
    }
  }

  std::size_t body_limit() const { return form_ ? options_.form_limit : options_.body_limit; }

  [[noreturn]] void reject(beast::error_code error) const {
    if (error == beast::http::error::body_limit) {
      throw ApiError(413, "the request's body is longer than " + format_bytes(body_limit()));
    }
    throw ApiError(error == beast::http::error::header_limit ? 431 : 400,
                   "malformed HTTP: " + error.message());
  }

  const Options& options_;
  Request request_;
  std::optional<MultipartParser> form_;
};

RequestReader::RequestReader(const Options& options) : parser_(std::make_unique<Parser>(options)) {}
RequestReader::~RequestReader() = default;

bool RequestReader::take(std::string& inbox, OnHeader on_header) {
  return parser_->take(inbox, on_header);
}

bool RequestReader::has_header() const { return parser_->http.is_header_done(); }

bool RequestReader::expects_continue() const {
  const auto& message = parser_->http.get();
  return message.version() >= 11 && beast::iequals(message[field::expect], "100-continue");
}

bool RequestReader::keeps_alive() const { return parser_->http.get().keep_alive(); }

Request RequestReader::finish() { return parser_->finish(); }

}  // namespace keel::http
