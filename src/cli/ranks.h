#pragma once

#include "cli/load_options.h"

namespace keel::cli {

// Gives `options` its links, if its model has several ranks. Only rank 0 returns, to run the
// command. It must come before any thread is started or any card is opened.
void start_ranks(LoadOptions& options);

// Lets the other ranks load. It tells them what rank 0 has settled from its device and the files.
void release_followers(const LoadOptions& options, const ModelOptions& weights,
                       const ops::Plan& plan, const PictureLimits& pictures = {});

}  // namespace keel::cli
