#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "server/served_model.h"
#include "server/text/text_request.h"

namespace keel {

// Tells the placeholders that a template writes for pictures and sounds from any that a client
// typed.
class Placeholders {
 public:
  // Disguises the placeholders in `variables`, which are about to go to the template.
  Placeholders(const ServedModel& model, Json& variables);

  // The tokens of the template's `text`, with each of the pictures and of the sounds in its place.
  Prompt expand(std::string_view text, const std::array<std::vector<Media>, 2>& media,
                bool add_special) const;

 private:
  struct Kind {
    const char* name;
    std::string_view placeholder;  // empty if the model takes none
    Token token = 0;
    std::string disguise;
  };

  void disguise(Json& value) const;
  void encode(std::string_view text, bool add_special, Prompt& prompt) const;

  const ServedModel& model_;
  std::array<Kind, 2> kinds_{{{"pictures"}, {"sounds"}}};
};

}  // namespace keel
