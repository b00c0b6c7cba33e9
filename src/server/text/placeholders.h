#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "server/served_model.h"
#include "server/text/text_request.h"

namespace keel {

// Tells the placeholders that a template writes for pictures from any that a client typed.
class Placeholders {
 public:
  // Disguises the placeholders in `variables`, which are about to go to the template.
  Placeholders(const ServedModel& model, Json& variables);

  // The tokens of the template's `text`, with each of `media` in its place.
  Prompt expand(std::string_view text, std::vector<Media> media, bool add_special) const;

 private:
  void disguise(Json& value) const;

  const ServedModel& model_;
  std::string_view placeholder_;
  std::string disguise_;
};

}  // namespace keel
