#include <gmock/gmock.h>

#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "models/registry.h"
#include "support/backends.h"
#include "support/scratch_folder.h"
#include "support/twin_backend.h"

namespace keel {
namespace {

using namespace test;
using Values = std::vector<float>;

constexpr char kEmbedder[] = "RobertaModel";
constexpr char kReranker[] = "BertForSequenceClassification";

// Random weights on a backend, with a plan of `max_rows`.
class Encoder {
 public:
  Encoder(ops::Backend& backend, const char* architecture, int heads, DType dtype, int max_rows)
      : plan_(backend, max_rows) {
    const ScratchFolder folder;
    folder.write("config.json", fmt::format(R"({{"architectures": ["{}"], "num_labels": 1,
        "vocab_size": 100, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
        "num_attention_heads": {}, "dtype": "bfloat16"}})",
                                            architecture, heads));
    loaded_ = load_pooling_model(*open_checkpoint(folder.path(), LoadFormat::dummy), plan_,
                                 {.dtype = dtype}, {.step_inputs = 8});
    plan_.allocate_scratch();
  }

  Values together(std::span<const PoolingInput> inputs) const { return loaded_.model->run(inputs); }

  Values one_by_one(std::span<const PoolingInput> inputs) const {
    Values values;
    for (const PoolingInput& input : inputs) {
      std::ranges::copy(together({&input, 1}), std::back_inserter(values));
    }
    return values;
  }

 private:
  ops::Plan plan_;
  LoadedPoolingModel loaded_;
};

std::vector<PoolingInput> inputs_of(const std::vector<int>& lengths) {
  std::vector<PoolingInput> inputs;
  for (const int length : lengths) {
    PoolingInput& input = inputs.emplace_back();
    for (int i = 0; i < length; ++i) {
      input.tokens.push_back((7 * length + 13 * i) % 100);
      input.types.push_back(2 * i / length);
    }
  }
  return inputs;
}

class Encoders : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!backend_) GTEST_SKIP() << "no such device";
  }

  ThreadPool pool_{1};
  std::unique_ptr<ops::Backend> backend_ = open_target(GetParam(), pool_);
};

INSTANTIATE_TEST_SUITE_P(, Encoders, testing::Values(Target::cpu, Target::emulator32, Target::gpu),
                         [](const auto& info) { return name_of(info.param); });

// Heads of 32 take a GPU's portable attention, and heads of 64 its tensor cores.
TEST_P(Encoders, BitsDependOnNeitherTheBatchNorItsSlabsNorTheThreads) {
  const bool slow = GetParam() == Target::emulator32;
  const auto inputs = inputs_of(slow ? std::vector{3, 1, 18} : std::vector{17, 1, 300, 16, 65});
  ThreadPool three(3);
  const auto other = open_target(GetParam(), three);
  for (const auto& [architecture, heads] : {std::pair{kEmbedder, 1}, {kReranker, 2}}) {
    for (const DType dtype : {DType::f32, DType::f16}) {
      const Encoder whole(*backend_, architecture, heads, dtype, 512);
      const Encoder cut(*other, architecture, heads, dtype, 13);
      const Values alone = whole.one_by_one(inputs);
      EXPECT_NE(alone.front(), alone.back());
      EXPECT_EQ(cut.together(inputs), alone) << architecture << " in " << name_of(dtype);
    }
  }
}

TEST_P(Encoders, AgreeWithTheTwins) {
  const auto inputs = inputs_of({3, 18});
  const auto twins = make_twin_backend();
  for (const char* architecture : {kEmbedder, kReranker}) {
    const Values expected = Encoder(*twins, architecture, 1, DType::f32, 64).one_by_one(inputs);
    // float16 keeps 11 bits of values that are at most 1.
    EXPECT_THAT(Encoder(*backend_, architecture, 1, DType::f16, 16).together(inputs),
                testing::Pointwise(testing::FloatNear(2e-3), expected));
  }
}

}  // namespace
}  // namespace keel
