#include "checkpoint/onnx/piper.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/config.h"
#include "checkpoint/onnx/graph.h"

namespace keel::onnx {
namespace {

// The first that begins a name applies. A `#` takes a number along. Piper counts the flows'
// reversals of the channels as flows too, so `%` takes half of it, rounded up.
constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
    {"enc_p.encoder.attn_layers.#.", "text_encoder.encoder.layers.#.attention."},
    {"enc_p.encoder.norm_layers_1.#.", "text_encoder.encoder.layers.#.layer_norm."},
    {"enc_p.encoder.norm_layers_2.#.", "text_encoder.encoder.layers.#.final_layer_norm."},
    {"enc_p.encoder.ffn_layers.#.", "text_encoder.encoder.layers.#.feed_forward."},
    {"enc_p.emb.", "text_encoder.embed_tokens."},
    {"enc_p.proj.", "text_encoder.project."},
    {"emb_g.", "embed_speaker."},
    {"dp.flows.#.", "duration_predictor.flows.%."},
    {"dp.", "duration_predictor."},
    {"flow.flows.#.", "flow.flows.%."},
    {"dec.ups.", "decoder.upsampler."},
    {"dec.", "decoder."}};

constexpr std::pair<std::string_view, std::string_view> kWords[] = {
    {".conv_q.", ".q_proj."},
    {".conv_k.", ".k_proj."},
    {".conv_v.", ".v_proj."},
    {".conv_o.", ".out_proj."},
    {".gamma", ".weight"},
    {".beta", ".bias"},
    {".pre.", ".conv_pre."},
    {".post.", ".conv_post."},
    {".proj.", ".conv_proj."},
    {".enc.", ".wavenet."},
    {".convs.convs_sep.", ".conv_dds.convs_dilated."},
    {".convs.convs_1x1.", ".conv_dds.convs_pointwise."},
    {".convs.norms_", ".conv_dds.norms_"},
    {"flows.0.m", "flows.0.translate"},
    {"flows.0.logs", "flows.0.log_scale"}};

// Empty for a constant that is no weight.
std::string usual_name(std::string_view name) {
  for (const auto& [from, to] : kPrefixes) {
    const std::string_view head = from.substr(0, from.find('#'));
    if (!name.starts_with(head)) continue;
    std::string_view rest = name.substr(head.size());
    std::string renamed(to);
    if (head != from) {
      unsigned number = 0;
      const char* end = std::from_chars(rest.begin(), rest.end(), number).ptr;
      rest = rest.substr(std::min<std::size_t>(end - rest.begin() + 1, rest.size()));
      const std::size_t mark = to.find_first_of("#%");
      renamed.replace(mark, 1, std::to_string(to[mark] == '#' ? number : (number + 1) / 2));
    }
    renamed += rest;
    for (const auto& [word, usual] : kWords) {
      if (const std::size_t at = renamed.find(word); at != renamed.npos)
        renamed.replace(at, word.size(), usual);
    }
    return renamed;
  }
  return {};
}

// The export has folded some weights into constants, whose names only their nodes tell.
std::map<std::string, std::string> lost_names(const Graph& graph) {
  std::map<std::string, std::string> names;
  for (const Node& node : graph.nodes) {
    const std::vector<std::string>& inputs = node.inputs;
    if (node.type.starts_with("Conv") && inputs.size() == 3 && inputs[2].ends_with(".bias"))
      names[inputs[1]] = inputs[2].substr(0, inputs[2].rfind('.')) + ".weight";
    if (node.type == "Gather" && inputs.size() == 2 && inputs[1] == "input")
      names[inputs[0]] = "enc_p.emb.weight";
    if (node.type == "Exp" && inputs.size() == 1) names[inputs[0]] = "dp.flows.0.negated_log_scale";
  }
  return names;
}

// Finds the model's sizes in its tensors and its convolutions.
class Survey {
 public:
  Survey(const StoredTensors& tensors, std::map<std::string, const Node*> nodes)
      : tensors_(tensors), nodes_(std::move(nodes)) {}

  Json config() const {
    const std::string layer = "text_encoder.encoder.layers.";
    const std::uint64_t hidden = size("text_encoder.embed_tokens.weight", 1);
    Json config{{"model_type", "vits"},
                {"vocab_size", size("text_encoder.embed_tokens.weight", 0)},
                {"hidden_size", hidden},
                {"num_hidden_layers", count(layer, ".layer_norm.weight")},
                {"num_attention_heads", hidden / size(layer + "0.attention.emb_rel_k", 2)},
                {"window_size", size(layer + "0.attention.emb_rel_k", 1) / 2},
                {"ffn_dim", size(layer + "0.feed_forward.conv_1.weight", 0)},
                {"ffn_kernel_size", size(layer + "0.feed_forward.conv_1.weight", 2)},
                {"flow_size", size("decoder.conv_pre.weight", 1)},
                {"upsample_initial_channel", size("decoder.conv_pre.weight", 0)}};
    if (tensors_.contains("embed_speaker.weight")) {
      config["num_speakers"] = size("embed_speaker.weight", 0);
      config["speaker_embedding_size"] = size("embed_speaker.weight", 1);
    }
    add_vocoder(config);
    return config;
  }

 private:
  void add_vocoder(Json& config) const {
    const int levels = count("decoder.upsampler.", ".weight");
    for (int level = 0; level < levels; ++level) {
      const std::string name = fmt::format("decoder.upsampler.{}.weight", level);
      config["upsample_rates"].push_back(node_of(name).stride);
      config["upsample_kernel_sizes"].push_back(size(name, 2));
    }
    const bool is_short = tensors_.contains("decoder.resblocks.0.convs.0.weight");
    const std::string list = is_short ? ".convs." : ".convs1.";
    config["has_short_resblocks"] = is_short;
    const int blocks = count("decoder.resblocks.", list + "0.weight") / std::max(levels, 1);
    for (int block = 0; block < blocks; ++block) {
      const std::string steps = fmt::format("decoder.resblocks.{}{}", block, list);
      config["resblock_kernel_sizes"].push_back(size(steps + "0.weight", 2));
      Json& dilations = config["resblock_dilation_sizes"].emplace_back();
      for (int step = 0, end = count(steps, ".weight"); step < end; ++step)
        dilations.push_back(node_of(fmt::format("{}{}.weight", steps, step)).dilation);
    }
  }

  std::uint64_t size(const std::string& name, std::size_t axis) const {
    const StoredTensor& tensor = tensors_.at(name);
    require(axis < tensor.shape.size(), "{} has too few axes", label_of(tensor));
    return tensor.shape[axis];
  }

  int count(const std::string& before, const std::string& after) const {
    int found = 0;
    while (tensors_.contains(fmt::format("{}{}{}", before, found, after))) ++found;
    return found;
  }

  const Node& node_of(const std::string& name) const {
    require(nodes_.contains(name), "{} belongs to no convolution", label_of(tensors_.at(name)));
    return *nodes_.at(name);
  }

  const StoredTensors& tensors_;
  std::map<std::string, const Node*> nodes_;
};

}  // namespace

PiperVoice open_piper_voice(const std::string& path) {
  Graph graph = read_graph(path);
  const std::shared_ptr<const Json> own =
      parse_json_object(read_file(path + ".json"), path + ".json");
  const std::map<std::string, std::string> lost = lost_names(graph);
  const auto name_of = [&](const std::string& name) {
    return usual_name(lost.contains(name) ? lost.at(name) : name);
  };
  for (StoredTensor& tensor : graph.tensors) {
    tensor.name = name_of(tensor.name);
    // transformers has linears there.
    if (tensor.name.find(".attention.") != tensor.name.npos && tensor.name.ends_with(".weight") &&
        tensor.shape.size() == 3 && tensor.shape[2] == 1)
      tensor.shape.pop_back();
  }
  std::erase_if(graph.tensors, [](const StoredTensor& tensor) { return tensor.name.empty(); });
  std::map<std::string, const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (node.type.starts_with("Conv") && node.inputs.size() > 1)
      nodes[name_of(node.inputs[1])] = &node;
  }
  auto tensors = std::make_unique<StoredTensors>(path, std::move(graph.tensors));
  Json config = Survey(*tensors, std::move(nodes)).config();
  const Config settings(*own, path + ".json");
  const Config inference = settings.section("inference");
  config["sampling_rate"] = settings.section("audio").size("sample_rate");
  config["speaking_rate"] = 1 / inference.positive("length_scale", 1);
  config["noise_scale"] = inference.number("noise_scale", 0.667);
  config["noise_scale_duration"] = inference.number("noise_w", 0.8);
  config["piper"] = *own;
  return {std::make_shared<Json>(std::move(config)), std::move(tensors)};
}

}  // namespace keel::onnx
