#include "models/cosyvoice/shape.h"

#include "base/error.h"
#include "checkpoint/stored_tensors.h"

namespace keel::models::cosyvoice {

int read_axis(const layers::Loader& load, const std::string& tensor, std::size_t axis,
              int published, int multiple) {
  constexpr std::uint64_t kWidest = 8192;
  const StoredTensor* stored = load.tensors().find(tensor);
  if (stored == nullptr) return published;
  const std::uint64_t size = axis < stored->shape.size() ? stored->shape[axis] : 0;
  require(size > 0 && size <= kWidest && size % multiple == 0,
          "{} has a size of {}, which is no multiple of {} up to {}", label_of(*stored), size,
          multiple, kWidest);
  return static_cast<int>(size);
}

int count_layers(const layers::Loader& load, const std::string& before, const std::string& after,
                 int published) {
  int count = 0;
  while (load.tensors().contains(fmt::format("{}{}{}", before, count, after))) ++count;
  return count > 0 ? count : published;
}

}  // namespace keel::models::cosyvoice
