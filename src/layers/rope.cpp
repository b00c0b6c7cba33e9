#include "layers/rope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keel::layers {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Config rope_section(const Config& config) {
  return config.section(config.section("rope_scaling").empty() ? "rope_parameters"
                                                               : "rope_scaling");
}

Config holder_of(const Config& config, std::string_view key) {
  if (rope_section(config).has(key)) return rope_section(config);
  return config.has(key) ? config : config.section("rope_parameters");
}

// How many of a head's values turn.
int read_width(const Config& config, int head_size, std::optional<double> usual_share) {
  const char* key = "partial_rotary_factor";
  const Config holder = holder_of(config, key);
  const double share = holder.positive(key, usual_share.value_or(1));
  if (!usual_share && share != 1) holder.reject(key, "but this model rotates whole heads");
  const int width = share <= 1 ? static_cast<int>(head_size * share) : 0;
  if (width == 0 || width % 2 != 0) {
    holder.reject(key, fmt::format("but must leave whole pairs of a head of {}", head_size));
  }
  return width;
}

// Each axis has every pair's frequency, or zero where the pair follows another.
std::vector<float> frequencies_by_axis(const RopeSpec& spec) {
  if (spec.axes.empty()) return spec.frequencies;
  const std::size_t pairs = spec.frequencies.size();
  std::vector<float> table(ops::kRopeAxes * pairs);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    table[spec.axes[pair] * pairs + pair] = spec.frequencies[pair];
  }
  return table;
}

// The settings as one model has them, and the rotations that they are turned into.
class RopeReader {
 public:
  RopeReader(Config config, Config section, double theta, int width, int max_positions)
      : config_(std::move(config)),
        rope_(std::move(section)),
        theta_(theta),
        width_(width),
        spec_{.context = max_positions} {}

  RopeSpec read() && {
    refuse_variants();
    // Rounded to fp32 where transformers rounds: far positions magnify any difference.
    for (int i = 0; i < width_; i += 2) {
      const float exponent = static_cast<float>(i) / static_cast<float>(width_);
      spec_.frequencies.push_back(1 / std::pow(static_cast<float>(theta_), exponent));
    }
    const char* key = rope_.has("rope_type") ? "rope_type" : "type";
    const std::string type = rope_.text(key, "default");
    if (type == "linear") {
      scale_linear();
    } else if (type == "llama3") {
      scale_llama3();
    } else if (type == "yarn") {
      scale_yarn();
    } else if (type != "default" && type != "mrope") {
      rope_.reject(key, "but only default, linear, llama3 and yarn are supported");
    }
    if (rope_.has("frequency_divisors")) divide(rope_.positives("frequency_divisors"));
    return std::move(spec_);
  }

 private:
  void refuse_variants() const {
    for (const char* key : {"full_attention", "sliding_attention"}) {
      if (rope_.has(key)) rope_.reject(key, "but all layers must have the same RoPE settings");
    }
  }

  int original_positions() const {
    const char* key = "original_max_position_embeddings";
    return config_.size(key, rope_.size(key, spec_.context));
  }

  void extend_context(double positions) {
    spec_.context =
        static_cast<int>(std::clamp<double>(positions, spec_.context, Config::kLargest));
  }

  // Slows the share `slowed(pair)` of each frequency by `factor`.
  void interpolate(double factor, FunctionRef<double(int)> slowed) {
    for (int pair = 0; pair < width_ / 2; ++pair) {
      const double share = std::clamp(slowed(pair), 0.0, 1.0);
      float& frequency = spec_.frequencies[pair];
      frequency = static_cast<float>(frequency * (share / factor + (1 - share)));
    }
  }

  void scale_linear() {
    const double factor = rope_.positive("factor");
    interpolate(factor, [](int) { return 1.0; });
    extend_context(spec_.context * factor);
  }

  void scale_llama3() {
    const double low = rope_.positive("low_freq_factor");
    const double high = rope_.positive("high_freq_factor");
    if (high < low) rope_.reject("high_freq_factor", "which is below low_freq_factor");
    const int original = original_positions();
    interpolate(rope_.positive("factor"), [&](int pair) {
      const double turns = original * double{spec_.frequencies[pair]} / kTurn;
      return turns >= high ? 0 : (high - turns) / (high - low);
    });
  }

  void scale_yarn() {
    if (theta_ <= 1)
      holder_of(config_, "rope_theta").reject("rope_theta", "but YaRN needs more than 1");
    const int original = original_positions();
    const double factor = rope_.positive("factor", static_cast<double>(spec_.context) / original);
    // The pair that turns this many times over the original context. As in transformers, 0 is
    // unset.
    const auto pair_turning = [&](const char* key, double usual) {
      const double turns = rope_.number(key, 0) == 0 ? usual : rope_.positive(key);
      return width_ * std::log(original / (turns * kTurn)) / (2 * std::log(theta_));
    };
    const double fast = pair_turning("beta_fast", 32);
    const double slow = pair_turning("beta_slow", 1);
    const bool truncate = rope_.flag("truncate", true);
    const double low = std::max(truncate ? std::floor(fast) : fast, 0.0);
    const double high = std::min(truncate ? std::ceil(slow) : slow, width_ - 1.0);
    interpolate(factor,
                [&](int pair) { return (pair - low) / (high == low ? 0.001 : high - low); });
    spec_.magnitude =
        static_cast<float>(rope_.positive("attention_factor", yarn_magnitude(factor)));
    extend_context(original * factor);
  }

  double yarn_magnitude(double factor) const {
    const double growth = 0.1 * std::log(std::max(factor, 1.0));
    const double mscale = rope_.number("mscale", 0);
    const double all_dim = rope_.number("mscale_all_dim", 0);
    return mscale != 0 && all_dim != 0 ? (1 + growth * mscale) / (1 + growth * all_dim)
                                       : 1 + growth;
  }

  void divide(const std::vector<double>& divisors) {
    if (divisors.size() != spec_.frequencies.size()) {
      rope_.reject("frequency_divisors", fmt::format("but a head has {} pairs", width_ / 2));
    }
    for (std::size_t i = 0; i < divisors.size(); ++i) {
      spec_.frequencies[i] /= static_cast<float>(divisors[i]);
    }
  }

  Config config_;
  Config rope_;
  double theta_;
  int width_;
  RopeSpec spec_;
};

}  // namespace

RopeSpec read_rope(const Config& config, int head_size, int max_positions,
                   std::optional<double> usual_share) {
  const int width = read_width(config, head_size, usual_share);
  const double theta = holder_of(config, "rope_theta").positive("rope_theta", 10000);
  return read_rope_section(config, rope_section(config), theta, width, max_positions);
}

RopeSpec read_rope_section(const Config& config, const Config& section, double theta, int width,
                           int max_positions) {
  return RopeReader(config, section, theta, width, max_positions).read();
}

std::vector<int> read_rope_axes(const Config& config, int pairs,
                                const std::vector<int>& usual_sections) {
  if (const char* key = "mrope_interleaved"; !holder_of(config, key).flag(key, true)) {
    holder_of(config, key).reject(key, "but only interleaved sections are supported");
  }
  const char* key = "mrope_section";
  const Config holder = holder_of(config, key);
  const std::vector<int> sections = holder.has(key) ? holder.indices(key) : usual_sections;
  if (sections.size() != ops::kRopeAxes) holder.reject(key, "but must list time, height and width");
  std::vector<int> axes(pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    const int axis = pair % ops::kRopeAxes;
    axes[pair] = pair / ops::kRopeAxes < sections[axis] ? axis : 0;
  }
  return axes;
}

std::vector<int> read_rope_runs(const Config& config, int pairs) {
  const char* key = "mrope_section";
  const Config holder = holder_of(config, key);
  const std::vector<int> runs = holder.has(key) ? holder.indices(key) : std::vector{16, 24, 24};
  if (runs.size() != ops::kRopeAxes || runs[0] + runs[1] + runs[2] != pairs)
    holder.reject(key, fmt::format("but must deal {} pairs to time, height and width", pairs));
  std::vector<int> axes;
  for (int axis = 0; axis < ops::kRopeAxes; ++axis) axes.insert(axes.end(), runs[axis], axis);
  return axes;
}

RopeSpec plain_rope(double theta, int head_size) {
  RopeSpec rope{.context = Config::kLargest};
  for (int i = 0; i < head_size; i += 2)
    rope.frequencies.push_back(static_cast<float>(std::pow(theta, -1.0 * i / head_size)));
  return rope;
}

std::vector<Range> pairs_apart(int heads, int head_size) {
  std::vector<Range> rows;
  for (int head = 0; head < heads; ++head) {
    for (int i = 0; i < head_size; ++i)
      rows.push_back({head * head_size + 2 * i % head_size + 2 * i / head_size, 1});
  }
  return rows;
}

std::vector<Range> fused_pairs_apart(int heads, int head_size) {
  std::vector<Range> rows = pairs_apart(2 * heads, head_size);
  rows.push_back({2 * heads * head_size, heads * head_size});
  return rows;
}

Rope::Rope(Loader& load, const RopeSpec& spec, const std::string& name)
    : frequencies_(load.constants(frequencies_by_axis(spec))),
      op_(load.select<ops::RopeAngles>({static_cast<int>(spec.frequencies.size()), spec.magnitude,
                                        spec.axes.empty() ? 1 : ops::kRopeAxes})),
      angles_(load.rows(name, 2 * pairs(), DType::f32)) {}

Matrix Rope::operator()(const Step& step) const {
  const ops::Batch& batch = step.batch;
  const Matrix angles = angles_.top(batch.rows);
  op_({frequencies_.data(), op_.spec().axes > 1 ? batch.axis_positions : batch.positions, angles});
  return angles;
}

}  // namespace keel::layers
