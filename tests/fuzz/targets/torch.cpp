#include "checkpoint/torch/state_dict.h"
#include "fuzz/targets/targets.h"
#include "support/scratch_folder.h"

namespace keel::fuzz {

void torch_file(std::string_view input) {
  static const test::ScratchFolder folder;
  for (const StoredTensor& tensor :
       torch::list_state_dict(folder.write("model.pt", std::string(input)))) {
    expect(tensor.offset <= input.size() && tensor.bytes <= input.size() - tensor.offset,
           "a tensor lies within its file");
  }
}

}  // namespace keel::fuzz
