#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/form/spool.h"

namespace keel {

// A multipart/form-data body, with its parts in the order sent.
struct Form {
  struct Text {
    std::string name;
    std::string value;
  };

  // A part with a file name, which is of no further interest. Its content is in the spool.
  struct File {
    std::string name;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  // Throws InvalidRequest unless exactly one file has this name.
  const File& file(const std::string& name) const;

  // The parts as a JSON object, so that they are read and checked like any other request. Texts
  // that spell a number, true or false become one, empty ones are left out, and a name that is
  // repeated or has brackets gives a list. A file stands there as an empty object.
  std::shared_ptr<const Json> to_json() const;

  std::vector<Text> texts;
  std::vector<File> files;
  std::shared_ptr<const Spool> spool;
};

}  // namespace keel
