#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/arrival.h"
#include "server/dialects/translation.h"
#include "server/http.h"
#include "server/json/fields.h"
#include "server/models/catalog.h"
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
  Arrival arrival;
  const Translation* translation = nullptr;  // that gave `fields`, if they came by another API
  std::string name;                          // what follows the route in the path
};

namespace routes {

void completions(Call& call);
void chat_completions(Call& call);
void responses(Call& call);
void messages(Call& call);
void count_message_tokens(Call& call);
void embeddings(Call& call);
void rerank(Call& call);
void transcriptions(Call& call);
void translations(Call& call);
void speak(Call& call);
void add_voice(Call& call);
void remove_voice(Call& call);
void generate_images(Call& call);
void edit_images(Call& call);
void tokenize(Call& call);
void detokenize(Call& call);

// Has one of the model's threads for speech run the task, or throws a 429.
void queue_utterance(ServedModel& model, std::function<void()> task, std::stop_token cancelled);

// Each GET returns its body. `name` is what follows the route in the path.
std::string health(const Catalog& models, std::string_view name);
std::string version(const Catalog& models, std::string_view name);
std::string metrics(const Catalog& models, std::string_view name);
std::string list_models(const Catalog& models, std::string_view name);
std::string list_voices(const Catalog& models, std::string_view name);
std::string show_model(const Catalog& models, std::string_view name);

}  // namespace routes
}  // namespace keel
