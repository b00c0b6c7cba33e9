#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/json/writer.h"
#include "server/routes/routes.h"

namespace keel::routes {

inline constexpr std::size_t kMaxPoolingInputs = 2048;  // as in OpenAI's API

// What embedding and reranking share: it gathers a call's inputs, runs them and frames the reply.
class PoolingCall {
 public:
  // Writes the reply's own fields, from each input's values in turn.
  using Write = std::function<void(JsonWriter& json, std::span<const float> values)>;

  explicit PoolingCall(Call& call);

  // A text alone, or as the second of a pair. `query` comes from ServedModel::prepare().
  void add_text(const Field& text, std::optional<std::string_view> query = std::nullopt);
  void add_tokens(const Field& ids);

  // `held_bytes` is what `write` keeps in memory.
  void start(std::string_view id_prefix, Write write, std::size_t held_bytes = 0);

 private:
  void add(const Field& field, PoolingInput input, std::string_view counted_with = "");

  Call& call_;
  std::optional<std::size_t> truncation_;
  std::vector<PoolingInput> inputs_;
  std::size_t tokens_ = 0;
};

}  // namespace keel::routes
