#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/local_model.h"
#include "cli/progress_line.h"

namespace keel::cli {
namespace {

namespace fs = std::filesystem;

constexpr auto kRedrawPause = std::chrono::milliseconds(250);

struct Result {
  std::string output;
  double seconds = 0;  // of audio
};

// One file's work, which another thread may watch.
class FileJob final : public transcription::Listener {
 public:
  explicit FileJob(std::string path) : path(std::move(path)) {}

  Result run(const transcription::Transcriber& transcriber, const TranscribeOptions& options) {
    const auto file = std::make_shared<const File>(path);
    const auto audio = media::open_audio(media::AudioBytes::in_file(file, 0, file->size()),
                                         transcriber.sample_rate());
    expected_seconds = audio->expected_duration().value_or(0);
    const auto summary = transcriber.transcribe(*audio, options.search, *this);
    if (!summary) fail("the work was stopped");
    const TranscriptStyle style{.format = options.format,
                                .translated = options.search.translate,
                                .words = options.search.word_timestamps};
    const std::string written = std::exchange(transcript_, {}).write(style, *summary, path);
    return {is_json(options.format) ? written + "\n" : written, summary->duration};
  }

  const std::string path;
  std::atomic<double> done_seconds = 0;
  std::atomic<double> expected_seconds = 0;  // 0 if the file does not say
  std::future<Result> result;

 private:
  void on_segment(transcription::Segment segment) override { transcript_.add(std::move(segment)); }
  void on_progress(double seconds) override { done_seconds = seconds; }

  Transcript transcript_;
};

// Leaves only the files in `arguments`.
std::string take_model(std::vector<std::string>& arguments) {
  std::error_code ignored;
  if (arguments.size() < 2 || fs::is_regular_file(arguments[0], ignored))
    return kDefaultTranscriber;
  std::string model = std::move(arguments[0]);
  arguments.erase(arguments.begin());
  return model;
}

fs::path output_path(const std::string& input, const TranscribeOptions& options) {
  using enum TranscriptFormat;
  const TranscriptFormat format = options.format;
  const char* ending = is_json(format)  ? "json"
                       : format == text ? "txt"
                       : format == srt  ? "srt"
                                        : "vtt";
  return options.output_folder / fs::path(input).filename().replace_extension(ending);
}

void prepare_output_folder(const std::vector<std::string>& files,
                           const TranscribeOptions& options) {
  std::map<fs::path, std::string> inputs;
  for (const std::string& file : files) {
    const auto [other, fresh] = inputs.emplace(output_path(file, options), file);
    require(fresh, "{} and {} would both be written to {}", other->second, file,
            other->first.string());
  }
  std::error_code error;
  fs::create_directories(options.output_folder, error);
  require(!error, "cannot make the folder {}: {}", options.output_folder, error.message());
}

void deliver(const std::string& input, const std::string& output, const TranscribeOptions& options,
             bool among_several) {
  if (!options.output_folder.empty()) {
    const fs::path path = output_path(input, options);
    require((std::ofstream(path) << output).flush().good(), "cannot write {}", path.string());
    return;
  }
  if (among_several && !is_json(options.format)) std::cout << "==> " << input << " <==\n";
  require((std::cout << output).flush().good(), "cannot write to standard output");
}

Result await(FileJob& job, std::size_t number, std::size_t count) {
  const ProgressLine line(fmt::format("[{}/{}]", number, count), job.path);
  for (bool ready = false; !ready;) {
    ready = job.result.wait_for(kRedrawPause) == std::future_status::ready;
    line.show(job.done_seconds, job.expected_seconds);
  }
  return job.result.get();
}

// Returns the number of files that failed.
int transcribe_all(ServedModel& model, const std::vector<std::string>& files,
                   const TranscribeOptions& options) {
  const auto started = std::chrono::steady_clock::now();
  std::deque<FileJob> jobs;
  for (const std::string& file : files) {
    FileJob& job = jobs.emplace_back(file);
    const auto task = std::make_shared<std::packaged_task<Result()>>(
        [&] { return job.run(*model.transcriber, options); });
    job.result = task->get_future();
    model.recordings->post([task] { (*task)(); });
  }

  int failures = 0;
  double seconds = 0;
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    try {
      const Result result = await(jobs[index], index + 1, jobs.size());
      seconds += result.seconds;
      deliver(files[index], result.output, options, files.size() > 1);
    } catch (const std::exception& error) {
      log::error("{}: {}", files[index], error.what());
      ++failures;
    }
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  if (seconds > 0) {
    std::cerr << fmt::format("{:.1f} s of audio in {:.2f} s: {:.2f} audio seconds per second\n",
                             seconds, taken.count(), seconds / taken.count());
  }
  return failures;
}

}  // namespace

void transcribe(LoadOptions load, const TranscribeOptions& options) {
  log::set_level(log::Level::warning);
  std::vector<std::string> files = options.arguments;
  if (load.model.empty()) load.model = take_model(files);
  // A mistyped name should not cost a model's download.
  std::error_code ignored;
  require(!files.empty(), "give an audio FILE to transcribe");
  require(
      std::ranges::any_of(files, [&](auto& file) { return fs::is_regular_file(file, ignored); }),
      "{} is not a file: the arguments are [MODEL] FILE...", files[0]);
  require(!options.search.word_timestamps || options.format == TranscriptFormat::verbose_json,
          "--word-timestamps needs --response-format verbose_json");
  if (!options.output_folder.empty()) prepare_output_folder(files, options);

  LocalModel model(load, Task::transcribe);
  model.served().transcriber->check(options.search);
  const int failures = transcribe_all(model.served(), files, options);
  require(failures == 0, "{} of {} files failed", failures, files.size());
}

}  // namespace keel::cli
