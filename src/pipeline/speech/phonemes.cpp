#include "pipeline/speech/phonemes.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "pipeline/speech/sentences.h"
#include "text/tokenizer/unicode.h"

namespace keel::speech {
namespace {

// So many characters fit a pipe, which can then be filled before its reader starts.
constexpr std::size_t kClauseCharacters = 1000;
constexpr int kPatienceMs = 30'000;

struct Pipe {
  Pipe() {
    require(::pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe: {}", std::strerror(errno));
  }
  Pipe(const Pipe&) = delete;
  ~Pipe() {
    ::close(ends[0]);
    close_writer();
  }

  void close_writer() {
    if (ends[1] >= 0) ::close(std::exchange(ends[1], -1));
  }

  std::array<int, 2> ends{};
};

pid_t start_espeak(const std::string& language, const Pipe& input, const Pipe& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.ends[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const char* words[] = {"espeak-ng", "-q", "--ipa",          "-b",   "1",
                         "--stdin",   "-v", language.c_str(), nullptr};
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, words[0], &actions, nullptr, const_cast<char**>(words), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(error == 0, "this voice needs the program espeak-ng, which cannot be started: {}",
          std::strerror(error));
  return child;
}

std::string run_espeak(std::string text, const std::string& language) {
  // It takes some of these for commands.
  for (char& byte : text) byte = static_cast<unsigned char>(byte) < ' ' ? ' ' : byte;
  text += '\n';
  Pipe input;
  Pipe output;
  require(::write(input.ends[1], text.data(), text.size()) == std::ssize(text),
          "cannot write to espeak-ng");
  input.close_writer();
  const pid_t child = start_espeak(language, input, output);
  output.close_writer();
  std::string phonemes;
  std::array<char, 4096> block{};
  for (ssize_t count = 1; count != 0;) {
    pollfd readable{output.ends[0], POLLIN, 0};
    if (::poll(&readable, 1, kPatienceMs) == 0) ::kill(child, SIGKILL);
    count = ::read(output.ends[0], block.data(), block.size());
    if (count < 0 && errno != EINTR) break;
    if (count > 0) phonemes.append(block.data(), count);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  require(status == 0 && tokenizer::is_utf8(phonemes), "espeak-ng failed, with its voice {}",
          language);
  return phonemes;
}

// It puts words of another language between two flags, as in "(en)".
void add_words(std::string_view phonemes, std::string& to) {
  bool is_in_flag = false;
  for (const char byte : tokenizer::trim_right(phonemes)) {
    is_in_flag |= byte == '(';
    const bool is_blank = byte == ' ' || byte == '\n';
    if (!is_in_flag && !(is_blank && (to.empty() || to.back() == ' '))) to += is_blank ? ' ' : byte;
    is_in_flag &= byte != ')';
  }
}

}  // namespace

std::string to_phonemes(std::string_view sentence, const std::string& language) {
  std::string phonemes;
  for (const std::string_view clause : split_clauses(sentence)) {
    const std::size_t before = phonemes.size();
    for (const std::string_view piece : split_to_fit(clause, kClauseCharacters))
      add_words(" " + run_espeak(std::string(piece), language), phonemes);
    const std::size_t mark = clause.find_last_of(",;:.!?");
    const bool ends_it =
        mark != clause.npos && clause.find_first_not_of("\"')]”’»", mark + 1) == clause.npos;
    if (ends_it && phonemes.size() > before) phonemes += clause[mark];
  }
  return phonemes;
}

}  // namespace keel::speech
