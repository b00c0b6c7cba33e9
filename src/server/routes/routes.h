#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/http.h"
#include "server/json/fields.h"
#include "server/served_model.h"
#include "server/text/pictures.h"

namespace keel {

// A POST whose body has been parsed. A route throws, or answers now or later.
struct Call {
  ServedModel& model;
  Fields fields;
  std::shared_ptr<http::Responder> responder;
  Pictures pictures;  // with the remote ones downloaded
  Form form;          // if the body was one
};

namespace routes {

void completions(Call& call);
void chat_completions(Call& call);
void embeddings(Call& call);
void rerank(Call& call);
void transcriptions(Call& call);
void translations(Call& call);
void tokenize(Call& call);
void detokenize(Call& call);

// Each GET returns its JSON. `name` is what follows the route in the path.
std::string health(const ServedModel& model, std::string_view name);
std::string version(const ServedModel& model, std::string_view name);
std::string list_models(const ServedModel& model, std::string_view name);
std::string show_model(const ServedModel& model, std::string_view name);

// Throws a 404 unless the model goes by `name`.
void expect_model(const ServedModel& model, std::string_view name);

}  // namespace routes
}  // namespace keel
