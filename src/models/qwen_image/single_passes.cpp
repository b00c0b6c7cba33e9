#include "models/qwen_image/single_passes.h"

#include <algorithm>

namespace keel::models::qwen_image {

bool BriefStage::admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Made>();
  return true;
}

void BriefStage::run(std::span<Work> pass) {
  for (Work& work : pass) {
    std::optional<std::vector<float>>& made = static_cast<Made&>(*work.memory).values;
    if (!made) made = make_(*work.conditioning->brief);
    std::vector<float>& values = work.outputs.emplace_back(std::move(work.input)).values;
    values.insert(values.end(), made->begin(), made->end());
  }
}

std::vector<float> encode_references(const wan_vae::Autoencoder& coder, const PictureBrief& brief) {
  std::vector<float> all;
  for (const PictureBrief::Reference& reference : brief.references) {
    std::vector<float> pixels(reference.rgb.size());
    std::ranges::transform(reference.rgb, pixels.begin(),
                           [](float level) { return level / 127.5F - 1; });
    std::ranges::copy(coder.encode(pixels, reference.size), std::back_inserter(all));
  }
  return all;
}

void PixelStage::run(std::span<Work> pass) {
  for (Work& work : pass) {
    Packet& packet = work.outputs.emplace_back(std::move(work.input));
    if (packet.values.empty()) continue;
    const Size size = work.conditioning->brief->size;
    packet.values = coder_.decode(std::move(packet.values), size);
    packet.rows = size.width * size.height;
  }
}

}  // namespace keel::models::qwen_image
