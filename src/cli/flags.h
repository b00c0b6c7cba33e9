#pragma once

#include "cli/command_line.h"
#include "cli/options.h"

// The options must outlive the command line.
namespace keel::cli {

void declare_chat(const Flags& flags, TerminalOptions& options);
void declare_generate(const Flags& flags, TerminalOptions& options);
// Takes the place of declare_load(), as its model may be left out.
void declare_transcribe(const Flags& flags, LoadOptions& load, TranscribeOptions& options);
void declare_speak(const Flags& flags, LoadOptions& load, SpeakOptions& options);  // likewise
void declare_image(const Flags& flags, LoadOptions& load, ImageOptions& options);  // likewise
void declare_quantize(const Flags& flags, QuantizeOptions& options);
void declare_bench(const Flags& flags, LoadOptions& load, BenchOptions& options);
void declare_verify(const Flags& flags, LoadOptions& load, VerifyOptions& options);
void declare_doctor(const Flags& flags, LoadOptions& load, DoctorOptions& options);

}  // namespace keel::cli
