#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"

namespace keel::test {

// An empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder() { require(::mkdtemp(path_.data()) != nullptr, "cannot create {}", path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  // Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const {
    std::string file = path_ + "/" + name;
    // Truncating a file in place makes some file systems flush it.
    std::filesystem::remove(file);
    std::ofstream(file, std::ios::binary) << bytes;
    return file;
  }

 private:
  std::string path_ = testing::TempDir() + "keel-XXXXXX";
};

}  // namespace keel::test
