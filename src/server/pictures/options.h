#pragma once

#include <string>
#include <vector>

#include "media/encode.h"
#include "pipeline/pictures/commission.h"
#include "server/form/form.h"
#include "server/json/fields.h"

namespace keel {

// What both routes for pictures ask, but for the files.
struct ImageRequest {
  pictures::Commission commission;
  media::PictureFormat format = media::PictureFormat::png;
  int compression = 100;
  std::string quality = "high";
  bool as_url = false;
  bool streamed = false;
};

ImageRequest read_image_request(Fields& fields, int usual_steps);

// The pictures to edit. Throws unless there are some, and none is too large.
std::vector<Form::File> find_uploads(Fields& fields, const Form& form);

}  // namespace keel
