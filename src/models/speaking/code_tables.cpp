#include "models/speaking/code_tables.h"

#include "layers/flat_batch.h"

namespace keel::models::speaking {

CodeTables::CodeTables(layers::Loader& load, const std::vector<TensorSpec>& tables) {
  for (const TensorSpec& table : tables) {
    const layers::Weight& weight = load.matrix({{table}});
    tables_.push_back({&weight, load.select<ops::Embed>({weight.shape}),
                       load.select<ops::Embed>({weight.shape, true})});
  }
}

void CodeTables::look_up(int group, const Token* codes, Matrix output) const {
  tables_[group].replace({tables_[group].weight->data, codes, output});
}

FramePort::FramePort(layers::Loader& load, const CodeTables& tables, const std::string& name,
                     int max_rows)
    : device_(load.device()),
      tables_(tables),
      sent_codes_(load.array<Token>(name + " codes", max_rows, tables.groups())),
      sent_scales_(load.array<float>(name + " scales", max_rows, tables.groups())) {}

void FramePort::send(std::span<const std::span<const Token>> frames) {
  codes_.assign(frames.size() * tables_.groups(), 0);
  scales_.assign(codes_.size(), 0);
  for (std::size_t row = 0; row < frames.size(); ++row) {
    for (std::size_t group = 0; group < frames[row].size(); ++group) {
      if (frames[row][group] == kNoCode) continue;
      codes_[group * frames.size() + row] = frames[row][group];
      scales_[group * frames.size() + row] = 1;
    }
  }
  layers::upload(device_, sent_codes_, codes_);
  layers::upload(device_, sent_scales_, scales_);
}

void FramePort::add_to(Matrix output) const {
  for (int first = 0; const CodeTables::Table& table : tables_.tables_) {
    table.add({table.weight->data, sent_codes_ + first, output, sent_scales_ + first});
    first += output.rows;
  }
}

}  // namespace keel::models::speaking
