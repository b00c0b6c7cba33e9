#include "layers/loader.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/units.h"
#include "checkpoint/sources.h"
#include "ops/linear.h"

namespace keel::layers {
namespace {

std::string list_briefly(const std::vector<std::string>& names) {
  return names.size() > 1 ? fmt::format("{} and {} more", names[0], names.size() - 1) : names[0];
}

}  // namespace

Loader::Loader(const TensorStore& tensors, ops::Plan& plan, const Precision& precision,
               Features features)
    : tensors_(tensors),
      plan_(plan),
      precision_(precision),
      features_(std::move(features)),
      resources_(std::make_unique<Resources>(plan.backend(), max_rows())) {}

Range Loader::build_layers(int layers, FunctionRef<void(int)> build) {
  Range own{0, layers};
  if (Collectives* ranks = features_.ranks) {
    const int stages = ranks->layout().stages;
    require(layers >= stages, "--pipeline-parallel-size {} is too many for {} layers", stages,
            layers);
    own = even_part(layers, ranks->stage(), stages);
    share_ = Share(*ranks);
  }
  for (int layer = own.first; own.holds(layer); ++layer) build(layer_.emplace(layer));
  share_ = {};
  layer_.reset();
  return own;
}

Loader& Loader::for_experts() {
  const HostHelp& help = features_.host;
  if (help.plan == nullptr || !layer_ || *layer_ >= help.expert_layers) {
    has_experts_ = true;
    return *this;
  }
  if (!host_) {
    host_ = std::make_unique<Loader>(tensors_, *help.plan, precision_);
    host_->precision_.w4a8 = false;
    host_->share_ = share_;
  }
  return *host_;
}

std::vector<std::string> Loader::unused() const {
  std::set<std::string> used = used_;
  if (host_) used.insert(host_->used_.begin(), host_->used_.end());
  return tensors_.unused(used);
}

WeightSource Loader::join(const WeightSpec& spec, WeightFormat format) {
  std::vector<WeightSource> parts;
  for (const TensorSpec& part : spec.parts) {
    WeightSource source = tensors_.open(part, spec.arrange_values ? WeightFormat::f32 : format);
    if (spec.arrange_values) {
      source = convert(spec.arrange_values(std::move(source)), format, "tensor " + part.name);
    }
    if (part.role == TensorRole::gain_less_one) {
      source = map_values(std::move(source), [](float value) { return 1 + value; });
    }
    if (parts.size() < spec.kept_rows.size())
      source = keep_rows(std::move(source), spec.kept_rows[parts.size()], part.rows);
    parts.push_back(std::move(source));
    used_.insert(part.name);
  }
  WeightSource joined =
      spec.gated ? interleave(std::move(parts.at(0)), std::move(parts.at(1)), ops::kGateRun)
                 : concatenate(std::move(parts));
  return spec.arrange ? spec.arrange(std::move(joined)) : joined;
}

WeightFormat Loader::format_for(const WeightSpec& spec) const {
  std::optional<WeightFormat> format;
  bool widens = false;
  for (const TensorSpec& part : spec.parts) {
    const WeightFormat own = precision_.format_for(part, tensors_.stored_format(part));
    format = precision_.format_for_both(format.value_or(own), own);
    widens |= !spec.takes_order && !tensors_.column_order(part).empty();
  }
  const int block = block_columns(format.value());
  widens |= spec.kept_columns.first % block != 0 || spec.kept_columns.count % block != 0;
  return widens ? format_of(precision_.served) : format.value();
}

std::span<const std::int32_t> Loader::column_order(const WeightSpec& spec, int part) const {
  const std::span order = tensors_.column_order(spec.parts.at(part));
  return order.empty() || is_quantized(format_for(spec)) ? order : order.first(0);
}

Weight& Loader::matrix(const WeightSpec& spec) {
  const WeightFormat format = format_for(spec);
  for (const TensorSpec& part : spec.parts) {
    if (is_quantized(format)) break;
    if (!part.stays_float &&
        (is_quantized(tensors_.stored_format(part)) || tensors_.trellis_shape(part))) {
      widened_.push_back(part.name);
    } else if (precision_.quantization) {
      left_as_float_.push_back(part.name);
    }
  }
  matrices_.insert(matrices_.end(), spec.parts.begin(), spec.parts.end());
  return resources_->weights.add_matrix(join(spec, format));
}

const Weight& Loader::projection(const WeightSpec& spec) {
  Weight& weight = matrix(spec);
  if (last_projection_ != nullptr) last_projection_->next = &weight;
  return *(last_projection_ = &weight);
}

TrellisSource Loader::trellis(const TensorSpec& tensor) {
  used_.insert(tensor.name);
  return tensors_.open_trellis(tensor);
}

// Each band passes for a row of floats.
const Weight& Loader::trellis_words(std::vector<TrellisSource> stack) {
  const TrellisShape shape = stack.at(0).shape;
  const int bands = shape.rows / kTrellisBlock;
  const int words = narrow<int>(shape.band_bytes() / 4, "a band of an EXL3 weight");
  WeightSource source{WeightFormat::f32,
                      checked_mul(bands, static_cast<int>(stack.size()), "a stack of experts"),
                      words};
  source.read = [=, stack = std::move(stack)](int first, int count, std::byte* into) {
    for (int band = first; band < first + count; ++band, into += shape.band_bytes()) {
      stack[band / bands].read(band % bands, reinterpret_cast<std::uint32_t*>(into));
    }
  };
  trellis_bytes_ += source.rows * shape.band_bytes();
  return placed(std::move(source));
}

const Weight& Loader::computed_matrix(std::vector<float> values, int columns,
                                      const std::string& name, std::optional<DType> dtype) {
  WeightSource source{WeightFormat::f32, narrow<int>(values.size() / columns, name), columns};
  source.read = [columns, kept = std::make_shared<std::vector<float>>(std::move(values))](
                    int first, int count, std::byte* into) {
    std::memcpy(into, &(*kept)[std::size_t{1} * first * columns], sizeof(float) * count * columns);
  };
  return resources_->weights.add_matrix(
      convert(std::move(source), format_of(dtype.value_or(precision_.served)), "tensor " + name));
}

Vector Loader::vector(const WeightSpec& spec) {
  return resources_->weights.add_vector(join(spec, WeightFormat::f32));
}

Vector Loader::constants(std::vector<float> values) {
  WeightSource source{WeightFormat::f32, static_cast<int>(values.size()), 1};
  source.read = [values = std::move(values)](int first, int count, std::byte* into) {
    std::memcpy(into, &values[first], count * sizeof(float));
  };
  return resources_->weights.add_vector(std::move(source));
}

Vector Loader::indices(std::span<const std::int32_t> values) {
  std::vector<float> words(values.size());
  std::memcpy(words.data(), values.data(), values.size_bytes());
  return constants(std::move(words));
}

std::vector<float> Loader::read(const TensorSpec& tensor) {
  const WeightSource source = join({{tensor}}, WeightFormat::f32);
  std::vector<float> values(static_cast<std::size_t>(source.rows) * source.columns);
  source.read(0, source.rows, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

bool Loader::is_copy(const TensorSpec& copy, const TensorSpec& original) {
  const bool in_order =
      tensors_.column_order(copy).empty() && tensors_.column_order(original).empty();
  const WeightFormat format =
      in_order ? promote(tensors_.stored_format(copy), tensors_.stored_format(original))
               : WeightFormat::f32;
  if (!equal_values(tensors_.open(copy, format), tensors_.open(original, format))) return false;
  used_.insert(copy.name);
  return true;
}

// The arena's matrices are as tall as a step, so one is taken as wide as it needs to be.
void* Loader::reserve(const std::string& name, std::size_t count, std::size_t bytes_each) {
  const std::string what = "the memory for the " + name;
  const std::size_t columns =
      ceil_div(checked_mul(count, bytes_each, what), sizeof(float) * max_rows());
  return rows(name, narrow<int>(columns, what), DType::f32).data;
}

Matrix Loader::aligned_rows(const std::string& name, int columns) {
  return rows(name, round_up(columns, 16), DType::f32).slice_columns(0, columns);
}

Matrix Loader::staged_rows(const std::string& name, int columns, DType dtype) {
  const std::size_t bytes = size_of(dtype) * columns * max_rows();
  Buffer& buffer = resources_->staging[{name, bytes}];
  if (!buffer) buffer = device().allocate_staging(bytes);
  return {buffer.get(), dtype, max_rows(), columns, columns};
}

StateId Loader::declare(const StateSpec& state) {
  resources_->states.push_back(state);
  return static_cast<StateId>(resources_->states.size() - 1);
}

void Loader::log_formats() const {
  const std::map<WeightFormat, std::size_t> formats = resources_->weights.matrix_bytes_by_format();
  std::string list;
  for (const auto& [format, bytes] : formats) {
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name_of(format), format_bytes(bytes));
  }
  if (trellis_bytes_ > 0) list += ", exl3 " + format_bytes(trellis_bytes_);
  if (formats.size() > 1 || trellis_bytes_ > 0) log::info("matrices by format: {}", list);
  const auto has_kernel = [&](std::string_view ending) {
    return std::ranges::any_of(plan_.entries(), [&](const ops::Plan::Entry& entry) {
      return entry.prompt_kernel.ends_with(ending);
    });
  };
  if (formats.contains(WeightFormat::fp8)) {
    log::info("fp8 weights multiply {} activations{}", name_of(activation_dtype()),
              has_kernel("w8a8") ? ", and fp8 ones in the prompt rows" : "");
  }
  if (precision_.w4a8 && !has_kernel("w4a8")) {
    log::warning(
        "--w4a8 has no effect: it is for layers of 4-bit integers, on a GPU in a 16-bit dtype");
  }
  if (!left_as_float_.empty()) {
    log::info("left unquantized, for accuracy or as the width is no multiple of {}: {}",
              block_columns(*precision_.quantization), list_briefly(left_as_float_));
  }
  if (!widened_.empty()) {
    log::warning("widened to {}, as no quantized format holds all that is multiplied together: {}",
                 name_of(precision_.served), list_briefly(widened_));
  }
}

bool Loader::is_small() const {
  if (precision_.quantization) return precision_.quantization == WeightFormat::int4;
  return trellis_bytes_ > 0 ||
         std::ranges::any_of(resources_->weights.matrix_bytes_by_format(),
                             [](const auto& entry) { return is_quantized(entry.first); });
}

std::unique_ptr<Resources> Loader::finish() {
  const std::size_t needed = weight_bytes();
  const std::size_t available = device().memory().available;
  require(needed <= available,
          "the model's weights need {}, but {} has {} of memory available; try {}{}",
          format_bytes(needed), device().name(), format_bytes(available),
          is_small() ? "a smaller model" : "--quantization int4",
          has_experts_ && !device().is_host() ? ", or --cpu-moe" : "");
  if (host_) {
    log::info("the CPU keeps {} of experts, and computes them",
              format_bytes(host_->weight_bytes()));
    resources_->on_host = host_->finish();
    host_->plan_.allocate_scratch();
    host_->plan_.log();
  } else if (features_.host.expert_layers > 0) {
    log::info("there are no experts to move from a GPU, so --cpu-moe changes nothing");
  }
  resources_->weight_memory = device().allocate(needed);
  return finish(resources_->weight_memory.get());
}

std::unique_ptr<Resources> Loader::finish(std::byte* memory) {
  log_formats();
  const double seconds = device().time([&] { resources_->weights.load(memory); });
  log::info("loaded {} of weights in {:.2f} s", format_bytes(weight_bytes()), seconds);
  return std::move(resources_);
}

}  // namespace keel::layers
