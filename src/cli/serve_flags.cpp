#include "cli/flag_targets.h"
#include "cli/picture_flags.h"
#include "cli/serve_options.h"

namespace keel::cli {

void declare_serve(const Flags& flags, LoadOptions& load, ServeOptions& options) {
  declare_pictures(flags.under(kLoading), load);
  flags.value("--host", "ADDRESS", "Where to listen (default 127.0.0.1)",
              text_into(options.http.host));
  flags.value("--port", "N", "Default 8000; 0 takes a free one",
              integer_into(options.http.port, 0, 65535));
  flags.values("--api-key", "KEY", "Ask clients for one of these", each_into(options.api_keys));
  flags.values("--served-model-name", "NAME", "The model's names in the API (default MODEL)",
               each_into(load.names));
  flags.values("--allowed-media-domains", "HOST", "Download pictures from these (default: none)",
               [&](Text text) { load.picture_policy.hosts.push_back(read_host(text)); });
  flags.value("--timeout-keep-alive", "SECONDS", "Close a connection this idle (default 120)",
              [&](Text text) {
                options.http.idle_limit = std::chrono::seconds(read_integer(text, 1, 1 << 24));
              });
  flags.toggle("--disable-log-requests,--no-enable-log-requests", "Log no line for each request",
               [&] { options.logs_requests = false; });
}

}  // namespace keel::cli
