#include "checkpoint/torch/pickle.h"

#include <map>

#include "checkpoint/torch/cursor.h"

namespace keel::torch {
namespace {

// A state dictionary takes about 35 for a tensor.
constexpr int kMostOpcodes = 1 << 19;

enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  real = 'G',
  int32 = 'J',
  int8 = 'K',
  int16 = 'M',
  none = 'N',
  persistent_id = 'Q',
  reduce = 'R',
  text = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  append_marked = 'e',
  recall8 = 'h',
  recall32 = 'j',
  note8 = 'q',
  note32 = 'r',
  set_item = 's',
  tuple = 't',
  set_marked = 'u',
  empty_mapping = '}',
  protocol = 0x80,
  tuple1 = 0x85,
  tuple2,
  tuple3,
  yes,
  no,
  long_integer,
  short_text = 0x8c,
  stacked_global = 0x93,
  note_next,
  frame,
};

class Unpickler {
 public:
  Unpickler(Cursor cursor, std::vector<Pickle::Value>& values) : cursor_(cursor), values_(values) {}

  std::uint32_t run() {
    for (int taken = 0; taken < kMostOpcodes; ++taken) {
      const auto opcode = static_cast<Opcode>(cursor_.number(1));
      if (opcode == Opcode::stop) return top();
      if (!read_atom(opcode) && !read_container(opcode) && !read_control(opcode))
        cursor_.expect(false, fmt::format("it has opcode {:#x}", static_cast<int>(opcode)));
    }
    cursor_.expect(false, "its pickle is too long");
    return 0;
  }

 private:
  using Kind = Pickle::Kind;
  using Items = std::vector<std::uint32_t>;

  bool read_atom(Opcode opcode) {
    switch (opcode) {
      case Opcode::int8: push_integer(cursor_.number(1)); break;
      case Opcode::int16: push_integer(cursor_.number(2)); break;
      case Opcode::int32: push_signed(4); break;
      case Opcode::long_integer: push_signed(cursor_.number(1)); break;
      case Opcode::text: push_text(cursor_.take(cursor_.number(4))); break;
      case Opcode::short_text: push_text(cursor_.take(cursor_.number(1))); break;
      case Opcode::real: cursor_.take(8); [[fallthrough]];
      case Opcode::none:
      case Opcode::yes:
      case Opcode::no: push({}); break;
      default: return false;
    }
    return true;
  }

  bool read_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_tuple:
      case Opcode::empty_list: push({Kind::sequence}); break;
      case Opcode::empty_mapping: push({Kind::mapping}); break;
      case Opcode::tuple1: gather(Kind::sequence, 1); break;
      case Opcode::tuple2: gather(Kind::sequence, 2); break;
      case Opcode::tuple3: gather(Kind::sequence, 3); break;
      case Opcode::tuple: gather(Kind::sequence, marked()); break;
      case Opcode::append: extend(1); break;
      case Opcode::set_item: extend(2); break;
      case Opcode::append_marked:
      case Opcode::set_marked: extend(marked()); break;
      case Opcode::global:
        push_text(cursor_.line());
        push_text(cursor_.line());
        [[fallthrough]];
      case Opcode::stacked_global: gather(Kind::global, 2); break;
      case Opcode::reduce: gather(Kind::call, 2); break;
      case Opcode::persistent_id: gather(Kind::external, 1); break;
      default: return false;
    }
    return true;
  }

  bool read_control(Opcode opcode) {
    switch (opcode) {
      case Opcode::protocol: cursor_.take(1); break;
      case Opcode::frame: cursor_.take(8); break;
      case Opcode::mark: marks_.push_back(stack_.size()); break;
      case Opcode::build: pop(1); break;
      case Opcode::note8: notes_[cursor_.number(1)] = top(); break;
      case Opcode::note32: notes_[cursor_.number(4)] = top(); break;
      case Opcode::note_next: notes_.emplace(notes_.size(), top()); break;
      case Opcode::recall8: recall(cursor_.number(1)); break;
      case Opcode::recall32: recall(cursor_.number(4)); break;
      default: return false;
    }
    return true;
  }

  void push(Pickle::Value value) {
    stack_.push_back(static_cast<std::uint32_t>(values_.size()));
    values_.push_back(std::move(value));
  }
  void push_text(std::string_view text) { push({.kind = Kind::text, .text = text}); }
  void push_integer(std::uint64_t bits) { push({Kind::integer, static_cast<std::int64_t>(bits)}); }
  void push_signed(std::uint64_t bytes) {
    cursor_.expect(bytes <= 8, "a number is too large");
    const std::uint64_t sign = bytes == 0 ? 0 : std::uint64_t{1} << (8 * bytes - 1);
    push_integer((cursor_.number(static_cast<int>(bytes)) ^ sign) - sign);
  }
  void recall(std::uint64_t key) {
    cursor_.expect(notes_.contains(key), "it recalls what it has not noted");
    stack_.push_back(notes_[key]);
  }

  std::uint32_t top() const {
    cursor_.expect(!stack_.empty(), "its stack runs out");
    return stack_.back();
  }
  Items pop(std::size_t count) {
    cursor_.expect(count <= stack_.size(), "its stack runs out");
    const Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  // The items since the last mark, which it ends.
  std::size_t marked() {
    cursor_.expect(!marks_.empty() && marks_.back() <= stack_.size(), "a mark is missing");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  void gather(Kind kind, std::size_t count) { push({.kind = kind, .items = pop(count)}); }
  void extend(std::size_t count) {
    const Items added = pop(count);
    Items& items = values_[top()].items;
    items.insert(items.end(), added.begin(), added.end());
  }

  Cursor cursor_;
  std::vector<Pickle::Value>& values_;
  Items stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, std::uint32_t> notes_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, const std::string& path)
    : root_(Unpickler({bytes, path}, values_).run()) {}

}  // namespace keel::torch
