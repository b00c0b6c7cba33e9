#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/json/fields.h"
#include "server/served_model.h"

namespace keel {

// The `image_url` parts of a request's messages, in order. Each step costs more than the one before
// it, and throws an InvalidRequest that names the part at fault.
class Pictures {
 public:
  Pictures() = default;
  // Checks the parts' fields, count and hosts. The request's JSON must outlive this object.
  Pictures(Fields& fields, const ServedModel& model);

  int count() const { return static_cast<int>(parts_.size()); }
  bool any_remote() const;

  // Waits for the remote files.
  void download(const std::function<bool()>& abandoned);
  // Each picture's grid, from its file's header.
  std::vector<Media> measure();
  // Adds the content to what measure() gave, which may lie among sounds, and drops the files.
  void decode(std::vector<Media>& media, const std::string& cache_salt);

 private:
  struct Part {
    Field url;
    bool low_detail;
    std::string file;
    Size fitted;
  };

  void add(const Field& image_url);

  const ServedModel* model_ = nullptr;
  std::vector<Part> parts_;
};

}  // namespace keel
