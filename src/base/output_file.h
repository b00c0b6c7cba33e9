#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace keel {

// A file that is open for writing, created with its folders if need be.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  std::uint64_t size() const;
  void write(std::uint64_t offset, std::string_view bytes) const;
  // Waits until no other process holds the file's lock, and holds it until destroyed.
  void lock() const;
  // Gives the file its final name, once its contents would survive a power cut.
  void publish(const std::filesystem::path& name) const;

 private:
  [[noreturn]] void report_errno() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace keel
