#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/routes/routes.h"

// Which routes there are, and which models serve them.
namespace keel::routes {

// A GET. Quick enough for the I/O thread, so that a health check never waits behind a long prompt.
struct Query {
  std::string_view path;  // one that ends in a slash takes a name after it
  std::string (*answer)(const Catalog& models, std::string_view name);
  bool needs_key = true;
  bool is_json = true;
};

enum class Body { json, messages, form, none };

// A POST, or with no body a DELETE.
struct Action {
  std::string_view method() const { return body == Body::none ? "DELETE" : "POST"; }

  std::string_view path;  // as for a query
  void (*run)(Call& call);
  std::optional<Task> task;  // empty: any model with a tokenizer serves it
  Body body = Body::json;
  Translation (*translate)(const Field& body) = nullptr;  // into a chat request
};

// Null if there is none.
const Query* find_query(std::string_view path);
const Action* find_action(std::string_view path);

// These two throw a 404. The second gives the model for a request that names none.
void expect_task(const ModelSlot& model, const Action& asked);
ModelSlot& default_model(const Catalog& models, const Action& action);

}  // namespace keel::routes
