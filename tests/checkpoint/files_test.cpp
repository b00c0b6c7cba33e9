#include <gmock/gmock.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/tensor_store.h"
#include "support/scratch_folder.h"

namespace keel {
namespace {

using testing::HasSubstr;

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Safetensors headers and GGUF strings both follow their length.
std::string counted(const std::string& text) { return bytes_of<std::uint64_t>(text.size()) + text; }

// What goes wrong on the way to a tensor's values, or nothing.
std::string complaint(const std::string& path, const TensorSpec& spec) {
  try {
    const auto checkpoint = open_checkpoint(path, LoadFormat::stored);
    const WeightSource source = checkpoint->tensors().open(spec, WeightFormat::f32);
    std::vector<std::byte> values(source.rows * source.row_bytes());
    source.read(0, source.rows, values.data());
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// Under the sanitizers this shows that no damage leads to anything but an Error.
void damage_each_byte(const std::string& bytes,
                      const std::function<std::string(std::string)>& open) {
  ASSERT_EQ(open(bytes), "");
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_NE(open(bytes.substr(0, at)), "") << "cut at " << at;
    for (const char value : {'\0', '9', '\xff'}) {
      std::string damaged = bytes;
      damaged[at] = value;
      EXPECT_NO_THROW(open(damaged)) << "byte " << at;
    }
  }
}

class Safetensors : public testing::Test {
 protected:
  Safetensors() { folder_.write("config.json", "{}"); }

  static std::string file(const std::string& entries) {
    return counted("{" + entries + "}") + std::string(16, '\0');
  }

  std::string open(const std::string& bytes, const std::string& name = "model.safetensors") {
    folder_.write(name, bytes);
    return complaint(folder_.path(), {"w", 2, 2});
  }

  const std::string sound_ = R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]})";
  test::ScratchFolder folder_;
};

TEST_F(Safetensors, BadHeadersAreNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[4,20]})", "is truncated"},
      {R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[0,8]})", "its shape implies 16"},
      {R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[16,0]})", "ends before it begins"},
      {R"("w":{"dtype":"F32","shape":[-2,-2],"data_offsets":[0,16]})", "w needs a dtype"},
      {R"("w":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})", "too large"},
      {R"("w":{"dtype":"BOOL","shape":[1],"data_offsets":[0,18446744073709551615]})", "too large"},
      {R"("w":{"dtype":"F32","shape":[4],"data_offsets":[0,16]})", "w has shape [4]"},
      {R"("w":{"dtype":"I32","shape":[2,2],"data_offsets":[0,16]})", "w has type I32"},
      {R"("w":7)", "w needs a dtype"},
      {sound_ + R"(,"x":{"dtype":"U8","shape":[1],"data_offsets":[15,16]})", "x overlaps tensor w"},
      {"", "has no tensor w"},
  };
  for (const auto& [entries, words] : cases) EXPECT_THAT(open(file(entries)), HasSubstr(words));
  EXPECT_THAT(open("version https://git-lfs"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(open(file(sound_).substr(0, 20)), HasSubstr("it ends inside its header"));
}

TEST_F(Safetensors, BadIndexesAreNamed) {
  folder_.write("a", file(sound_));
  folder_.write("b", file(sound_));
  const auto index = [&](const std::string& entries) {
    return open(R"({"weight_map":{)" + entries + "}}", "model.safetensors.index.json");
  };
  EXPECT_EQ(index(R"("w":"a")"), "");
  EXPECT_THAT(index(R"("w":"a","x":"a")"), HasSubstr("a lacks tensor x"));
  EXPECT_THAT(index(R"("w":"c")"), HasSubstr("/c: No such file"));
  EXPECT_THAT(index(R"("w":"../a")"), HasSubstr("inside the folder"));
  EXPECT_THAT(index(R"("w":3)"), HasSubstr("inside the folder"));
  EXPECT_THAT(index("]"), HasSubstr("index.json is not a JSON object"));
}

TEST_F(Safetensors, SurvivesAnyDamagedByte) {
  damage_each_byte(file(sound_), [&](const std::string& bytes) { return open(bytes); });
}

TEST_F(Safetensors, BadConfigsAreNamed) {
  EXPECT_THAT(open("[]", "config.json"), HasSubstr("does not hold a JSON object"));
  EXPECT_THAT(open(R"({"a":1e999})", "config.json"), HasSubstr("not valid JSON"));
  EXPECT_THAT(open(std::string(100000, '['), "config.json"), HasSubstr("nests more than"));
}

class Gguf : public testing::Test {
 protected:
  static std::string number(const std::string& key, std::uint32_t value) {
    return counted(key) + bytes_of(4) + bytes_of(value);
  }
  static std::string text(const std::string& key, const std::string& value) {
    return counted(key) + bytes_of(8) + counted(value);
  }
  static std::string tensor(const std::string& name, int type, std::uint64_t columns,
                            std::uint64_t offset) {
    return counted(name) + bytes_of(2) + bytes_of(columns) + bytes_of<std::uint64_t>(2) +
           bytes_of(type) + bytes_of(offset);
  }

  std::string file(int version = 3) const {
    std::string bytes =
        "GGUF" + bytes_of(version) + bytes_of(tensors_.size()) + bytes_of(keys_.size());
    for (const std::string& key : keys_) bytes += key;
    for (const std::string& entry : tensors_) bytes += entry;
    return bytes +
           std::string(-bytes.size() % 32 + row_bytes(WeightFormat::int4, 2 * kQuantGroup), '\0');
  }

  std::string open(const std::string& bytes) const {
    return complaint(folder_.write("m.gguf", bytes), {"model.embed_tokens.weight", 2, 32});
  }

  std::string open_with(const std::string& key) {
    keys_.push_back(key);
    std::string result = open(file());
    keys_.pop_back();
    return result;
  }

  static constexpr int kQ4 = 2;
  std::vector<std::string> keys_{
      text("general.architecture", "llama"),
      number("llama.block_count", 1),
      number("llama.context_length", 8),
      number("llama.embedding_length", 32),
      number("llama.feed_forward_length", 32),
      number("llama.attention.head_count", 2),
      number("llama.attention.layer_norm_rms_epsilon", 1),
      counted("words") + bytes_of(9) + bytes_of(8) + bytes_of<std::uint64_t>(2) + counted("a") +
          counted("b"),
  };
  std::vector<std::string> tensors_{tensor("token_embd.weight", kQ4, 32, 0)};
  test::ScratchFolder folder_;
};

TEST_F(Gguf, MetadataBecomesAConfig) {
  const auto checkpoint = open_checkpoint(folder_.write("m.gguf", file(2)), LoadFormat::stored);
  const Config config = checkpoint->settings();
  EXPECT_EQ(config.size("vocab_size"), 2);
  EXPECT_EQ(config.size("head_dim"), 16);
  EXPECT_TRUE(config.flag("tie_word_embeddings", false));
  EXPECT_THAT(Config(*checkpoint->gguf_metadata(), "").texts("words"),
              testing::ElementsAre("a", "b"));
  EXPECT_EQ(checkpoint->tensors().main_format(), WeightFormat::int4);
}

TEST_F(Gguf, BadMetadataIsNamed) {
  EXPECT_THAT(open(file(1)), HasSubstr("GGUF version 1"));
  EXPECT_THAT(open_with(keys_[1]), HasSubstr("llama.block_count twice"));
  EXPECT_THAT(open_with(number("general.alignment", 24)), HasSubstr("power of two"));
  EXPECT_THAT(open_with(number("split.count", 2)), HasSubstr("its name must end"));
  EXPECT_THAT(open_with(number("llama.expert_count", 8)), HasSubstr("llama.expert_count is 8"));
  EXPECT_THAT(open_with(number("llama.rope.dimension_count", 8)), HasSubstr("only 16"));
  EXPECT_THAT(open_with(text("llama.rope.scaling.type", "longrope")), HasSubstr("longrope"));
  keys_[0] = text("general.architecture", "mamba");
  EXPECT_THAT(open(file()), HasSubstr(R"(general.architecture is "mamba")"));
}

TEST_F(Gguf, BadTensorsAreNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {tensor("x", 11, 256, 64), "tensor x has type Q3_K"},
      {tensor("x", 99, 32, 64), "tensor x has type number 99"},
      {tensor("x", kQ4, 33, 64), "not whole groups"},
      {tensor("x", 0, 1ULL << 63, 64), "too large"},
      {tensor("x", 0, 1, -32ULL), "too large"},
      {tensor("x", 1, 1, 32), "x overlaps tensor token_embd.weight"},
      {tensor("x", 0, 1, 36), "no multiple of 32"},
      {tensor("x", 0, 1, 64), "is truncated"},
      {tensor("token_embd.weight", 0, 0, 0), "two tensors named"},
  };
  for (const auto& [entry, words] : cases) {
    tensors_ = {tensors_[0], entry};
    EXPECT_THAT(open(file()), HasSubstr(words));
  }
}

TEST_F(Gguf, SurvivesAnyDamagedByte) {
  damage_each_byte(file(), [&](const std::string& bytes) { return open(bytes); });
}

}  // namespace
}  // namespace keel
