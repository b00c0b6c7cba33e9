#pragma once

#include "layers/loader.h"
#include "ops/embed.h"

// What the models share that draw speech a frame at a time. A frame has a code for each of some
// groups.
namespace keel::models::speaking {

// A group's code in a frame that has none of it.
inline constexpr Token kNoCode = -1;

// A table for each group, all as wide as the token loop.
class CodeTables {
 public:
  CodeTables(layers::Loader& load, const std::vector<TensorSpec>& tables);

  int groups() const { return static_cast<int>(tables_.size()); }
  void look_up(int group, const Token* codes, Matrix output) const;

 private:
  friend class FramePort;

  struct Table {
    const layers::Weight* weight;
    ops::Planned<ops::Embed> replace;
    ops::Planned<ops::Embed> add;
  };

  std::vector<Table> tables_;
};

// Takes frames to the device, where their rows of the tables are summed.
class FramePort {
 public:
  FramePort(layers::Loader& load, const CodeTables& tables, const std::string& name, int max_rows);

  // Queues the uploads. A frame may end early, and the device must be done with the last ones.
  void send(std::span<const std::span<const Token>> frames);
  // `output` has a row for each of those.
  void add_to(Matrix output) const;

 private:
  Device& device_;
  const CodeTables& tables_;
  std::vector<Token> codes_;  // these two have a run of rows for each group
  std::vector<float> scales_;
  Token* sent_codes_;
  float* sent_scales_;
};

}  // namespace keel::models::speaking
