#include "backends/open.h"
#include "base/error.h"
#include "base/host_limits.h"
#include "base/thread_pool.h"
#include "checkpoint/hub.h"
#include "checkpoint/quantized/writer.h"
#include "cli/commands.h"

namespace keel::cli {

void quantize(const QuantizeOptions& options) {
  require(!options.model.empty() && !options.folder.empty(), "give a MODEL and an OUT folder");
  ThreadPool pool(options.threads.value_or(usable_cores()));
  const auto checkpoint = open_checkpoint(resolve_model(options.model), LoadFormat::stored);
  const std::unique_ptr<ops::Backend> backend = open_backend("cpu", pool);
  quantized::write_checkpoint(*checkpoint, list_matrices(*checkpoint, *backend), options.format,
                              options.folder, pool);
}

}  // namespace keel::cli
