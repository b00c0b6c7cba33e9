#pragma once

#include <optional>
#include <string>
#include <string_view>

// DeepSeek-V4 publishes its prompt format as a Python program, so Keel has a template in its place.
namespace keel {

inline constexpr std::string_view kDeepseekEncoder = "encoding/encoding_dsv4.py";

extern const std::string_view kDeepseekTemplate;

// The template's variables of these names.
struct DeepseekWording {
  std::string before_schemas;
  std::string after_schemas;
  std::string greatest_effort;
  bool is_published = false;
};

// The words that the model was trained on are read from that program, which is never run. Without
// it they are Keel's own.
DeepseekWording read_deepseek_wording(const std::optional<std::string>& encoder);

}  // namespace keel
