#pragma once

#include "layers/linear.h"
#include "layers/ngram_table.h"
#include "ops/dilated_convolution.h"
#include "ops/ngram_gate.h"

namespace keel::layers {

// Flash-Next's PLE, which adds embedded n-grams to the streams. Every rank has all of it.
class NgramInjection {
 public:
  struct Spec {
    std::string prefix;  // of its tensors' names
    NgramTable::Spec table;
    ops::NgramGate::Spec gate;
    int taps = 0;
  };

  NgramInjection(Loader& load, const Spec& spec)
      : table_(load, spec.table),
        project_(load, {.inputs = spec.table.columns,
                        .parts = {{spec.prefix + "key_proj", spec.gate.streams.columns()},
                                  {spec.prefix + "value_proj", spec.gate.streams.hidden}},
                        .float_output = true}),
        gate_(load.select<ops::NgramGate>(spec.gate)),
        convolve_(load.select<ops::DilatedConvolution>(
            {spec.gate.streams.columns(), spec.taps, spec.table.ngrams.longest})),
        keep_(load.select<ops::Keep>({})),
        gains_{gain(load, spec, "norm_key"), gain(load, spec, "norm_query"),
               gain(load, spec, "norm_conv")},
        taps_(load.vector({{{.name = spec.prefix + "conv1d.weight",
                             .rows = spec.gate.streams.columns() * spec.taps,
                             .role = TensorRole::bias,
                             .shape = {spec.gate.streams.columns(), 1, spec.taps},
                             .typical = Distribution{0, 0.5F}}}})),
        projected_(load.rows("n-gram keys", project_.outputs(), DType::f32)),
        normed_(load.rows("gated n-grams", spec.gate.streams.columns(), DType::f32)),
        recent_(load, (spec.taps - 1) * spec.table.ngrams.longest, normed_.columns, DType::f32) {}

  void operator()(const Step& step, Matrix streams) const {
    streams = streams.top(step.batch.rows);
    project_(step, table_(step), projected_);
    gate_({projected_, streams, normed_, gains_[0].data(), gains_[1].data(), gains_[2].data()});
    const ops::RecentRows recent = recent_.with(step, normed_);
    convolve_({step.batch, recent, taps_.data(), streams});
    keep_({step.batch, {recent, table_.tokens(step)}});
  }

 private:
  static Vector gain(Loader& load, const Spec& spec, const char* name) {
    return load.vector({{{spec.prefix + name + ".weight", spec.gate.streams.columns(), 1,
                          TensorRole::gain_less_one}}});
  }

  NgramTable table_;
  Linear project_;
  ops::Planned<ops::NgramGate> gate_;
  ops::Planned<ops::DilatedConvolution> convolve_;
  ops::Planned<ops::Keep> keep_;
  Vector gains_[3];
  Vector taps_;
  Matrix projected_;
  Matrix normed_;
  Ring recent_;
};

}  // namespace keel::layers
