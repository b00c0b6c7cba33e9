#include "ops/linear.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace keel::ops {

std::string_view suffix_of(Epilogue epilogue) {
  switch (epilogue) {
    case Epilogue::none: return "";
    case Epilogue::add: return " +add";
    case Epilogue::gelu_tanh: return " +gelu";
    case Epilogue::gelu_erf: return " +gelu_erf";
    case Epilogue::swiglu: break;
  }
  return " +swiglu";
}

double activate(Epilogue epilogue, double x) {
  switch (epilogue) {
    case Epilogue::none:
    case Epilogue::add: return x;
    case Epilogue::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Epilogue::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Epilogue::swiglu: break;
  }
  return x / (1 + std::exp(-x));
}

namespace {

double finish(const Linear::Spec& spec, const std::vector<double>& sums, int column,
              float residual) {
  const Epilogue epilogue = spec.epilogue;
  if (epilogue == Epilogue::add) return sums[column] + residual;
  if (epilogue != Epilogue::swiglu) return activate(epilogue, sums[column]);
  const int gate = column + column / kGateRun * kGateRun;
  const double most = spec.limit.most;
  return activate(epilogue, std::min(sums[gate], most)) *
         std::clamp(sums[gate + kGateRun], -most, most);
}

}  // namespace

std::string Linear::describe(const Spec& spec) {
  return fmt::format(
      "{}x{} {}{}{}{}{}{}", spec.weight.rows, spec.weight.columns, name_of(spec.weight.format),
      spec.norm.kind == NormKind::none ? "" : fmt::format(" +{}", name_of(spec.norm.kind)),
      spec.keeps_norm ? " (kept)" : "", spec.reorders ? " +order" : "",
      spec.has_bias ? " +bias" : "", suffix_of(spec.epilogue));
}

void Linear::twin(const Spec& spec, const Args& args) {
  const auto [format, outputs, inputs] = spec.weight;
  std::vector<std::vector<float>> rows(args.input.rows, std::vector<float>(inputs));
  for (int row = 0; row < args.input.rows; ++row) {
    for (int k = 0; k < inputs; ++k) rows[row][k] = get(args.input, row, k);
    normalize(spec.norm, args.norm, rows[row]);
    if (spec.keeps_norm) std::ranges::copy(rows[row], args.input.row<float>(row));
    for (int k = 0; k < args.normed.columns; ++k) set(args.normed, row, k, rows[row][k]);
  }

  std::vector<std::vector<double>> sums(rows.size(), std::vector<double>(outputs));
  std::vector<float> weights(inputs);
  for (int n = 0; n < outputs; ++n) {
    decode_row(format, static_cast<const std::byte*>(args.weight) + n * row_bytes(format, inputs),
               weights);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      double sum = spec.has_bias ? args.bias[n] : 0;
      for (int k = 0; k < inputs; ++k) {
        sum += double{weights[k]} * rows[row][spec.reorders ? args.order[k] : k];
      }
      sums[row][n] = sum;
    }
  }

  for (int row = 0; row < args.input.rows; ++row) {
    for (int n = 0; n < spec.output_columns(); ++n) {
      const double value = finish(spec, sums[row], n, get(args.output, row, n));
      set(args.output, row, n, static_cast<float>(value));
    }
  }
}

int Linear::rows_in(const Args& args, Lane lane) {
  return lane == Lane::decode ? args.decode_rows : args.input.rows - args.decode_rows;
}

Linear::Args Linear::only(const Args& args, Lane lane) {
  const int first = lane == Lane::decode ? 0 : args.decode_rows;
  const int rows = rows_in(args, lane);
  Args part = args;
  part.input = args.input.slice_rows(first, rows);
  part.output = args.output.slice_rows(first, rows);
  if (args.normed.rows > 0) part.normed = args.normed.slice_rows(first, rows);
  part.decode_rows = lane == Lane::decode ? rows : 0;
  return part;
}

}  // namespace keel::ops
