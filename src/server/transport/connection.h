#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <memory>
#include <string>
#include <unordered_set>

#include "server/http.h"

// What the listener and its connections know of each other. Only the I/O thread uses any of it.
namespace keel::http {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

class Connection {
 public:
  virtual ~Connection() = default;
  // Ends the reply that is under way, if there is one, with the server's refusal.
  virtual void interrupt() = 0;
  // The server has begun to stop.
  virtual void drain() {}
  virtual void close() = 0;
};

struct Shared {
  Options options;
  asio::io_context io{1};
  Handler* handler = nullptr;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  int replying = 0;
  std::string refusal;    // why no request is taken any more, or empty
  bool draining = false;  // the end of the last reply stops the server
};

// Adds a connection to `shared`, where it stays until it closes.
void serve_connection(Shared& shared, tcp::socket socket);

// The same for a WebSocket, which takes the socket if the handler takes the request.
bool try_websocket(Shared& shared, tcp::socket& socket, const Request& request);

}  // namespace keel::http
