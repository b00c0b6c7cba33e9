#pragma once

#include "cli/options.h"

// Each command throws if it fails.
namespace keel::cli {

void serve(const LoadOptions& load, const ServeOptions& options);
void chat(const LoadOptions& load, const TerminalOptions& options);
void generate(const LoadOptions& load, const TerminalOptions& options);
void transcribe(LoadOptions load, const TranscribeOptions& options);
void speak(LoadOptions load, const SpeakOptions& options);
void make_images(LoadOptions load, const ImageOptions& options);
void quantize(const QuantizeOptions& options);
void benchmark(const LoadOptions& load, const BenchOptions& options);
void run_probes(const LoadOptions& load, const VerifyOptions& options);
void doctor(const LoadOptions& load, const DoctorOptions& options);

}  // namespace keel::cli
