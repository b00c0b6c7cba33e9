#include <bit>
#include <ctime>
#include <limits>

#include "base/base64.h"
#include "base/error.h"
#include "server/routes/pooling.h"

namespace keel::routes {
namespace {

void write_vectors(JsonWriter& json, std::span<const float> values, std::size_t width,
                   bool base64) {
  static_assert(std::endian::native == std::endian::little);
  json.field("object", "list").field("created", std::time(nullptr)).key("data").begin_list();
  for (std::size_t index = 0; index < values.size() / width; ++index) {
    const std::span<const float> vector = values.subspan(index * width, width);
    json.begin_object().field("object", "embedding").field("index", index).key("embedding");
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()), vector.size_bytes());
    base64 ? json.value(encode_base64(bytes)) : json.list(vector);
    json.end_object();
  }
  json.end_list();
}

}  // namespace

void embeddings(Call& call) {
  PoolingCall pooling(call);
  const int width = call.model.pooling->info().outputs;
  const Field dimensions = call.fields["dimensions"];
  if (dimensions.integer(1, std::numeric_limits<int>::max()).value_or(width) != width) {
    dimensions.must_be(fmt::format("the model's own {}", width));
  }
  const Field format = call.fields["encoding_format"];
  if (format && !format.is_one_of(R"(["float", "base64"])")) format.must_be("float or base64");
  const bool base64 = format && format.text() == "base64";

  const Field input = call.fields["input"];
  const bool several = input.is_list() && !input.is_list_of_numbers();
  const std::vector<Field> items = several ? input.items(kMaxPoolingInputs) : std::vector{input};
  if (items.empty()) refuse("input", "input must not be empty");
  for (const Field& item : items) {
    if (!item.is_text() && !item.is_list()) item.must_be("a string or a list of token ids");
    item.is_text() ? pooling.add_text(item) : pooling.add_tokens(item);
  }
  pooling.start("embd", [=](JsonWriter& json, std::span<const float> values) {
    write_vectors(json, values, width, base64);
  });
}

}  // namespace keel::routes
