// Reads this thread's Python frames without the GIL: frameworks release it around CUDA calls, and
// taking it here could deadlock them. The frames cannot change while their thread is in here.

#include <algorithm>
#include <codecvt>
#include <cstring>
#include <locale>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "background_thread.h"
#include "callers/caller.h"
#include "clock.h"
#include "host_python.h"
#include "names.h"

namespace kernelprof {
namespace {

/// Offsets in CPython's structs, from its headers, for 64-bit builds with a GIL.
struct Layout {
  unsigned minor;
  int cframe;  ///< in the thread's state; 0 if that holds the frame itself
  int frame;
  int code, previous, owner;  ///< in a frame
  int bytecode;               ///< in a code object
  int ascii, wide;            ///< the characters of a compact string
};
constexpr Layout kLayouts[] = {{11, 56, 8, 32, 48, 69, 184, 48, 72},
                               {12, 56, 0, 0, 8, 70, 192, 40, 56},
                               {13, 0, 72, 0, 8, 70, 200, 40, 56},
                               {14, 0, 72, 0, 8, 74, 208, 40, 56}};
constexpr int kInstruction = 56, kType = 8, kFile = 112, kFunction = 120, kLineTable = 136;
constexpr int kLength = 16, kStringState = 32, kBytes = 32;
constexpr char kCompact = 0x20, kAscii = 0x40;
/// From this owner on, a frame is the interpreter's own, with no code of the program.
constexpr char kInternalOwner = 3;
constexpr size_t kDeepestStack = 512;
/// Recursion can make a new stack for every launch. After so many, only a few frames are kept.
constexpr size_t kMostStacks = 500'000, kFewFrames = 12;

template <class Value = const char*>
Value field(const char* object, int offset) {
  Value value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

struct Interpreter {
  const Layout* layout = nullptr;
  const char* (*thread_state)() = python_symbol<const char*()>("PyGILState_GetThisThreadState");
  int (*line_at)(const char*, int) = python_symbol<int(const char*, int)>("PyCode_Addr2Line");
  const char* code_type = python_symbol<const char>("PyCode_Type");
  using Widen = char32_t*(const char*, char32_t*, ssize_t, int);
  Widen* widen = python_symbol<Widen>("PyUnicode_AsUCS4");

  Interpreter() {
    const auto* version = python_symbol<const unsigned long>("Py_Version");
    const bool free_threaded = python_symbol<void>("_Py_DecRefShared");
    for (const Layout& known : kLayouts) {
      if (version && !free_threaded && *version >> 16 == (3 << 8 | known.minor)) layout = &known;
    }
  }

  /// A string's characters as they lie in memory.
  std::string_view bytes_of(const char* string) const {
    const char state = string[kStringState];
    if (!(state & kCompact)) return {};
    return {string + (state & kAscii ? layout->ascii : layout->wide),
            field<size_t>(string, kLength) * (state >> 2 & 7)};
  }

  /// One line of UTF-8. Unlike PyUnicode_AsUTF8, this allocates no Python memory.
  std::string text_of(const char* string) const {
    std::u32string wide(field<size_t>(string, kLength), 0);
    widen(string, wide.data(), wide.size(), 0);
    std::replace_if(wide.begin(), wide.end(), [](char32_t c) { return c < ' '; }, '?');
    return std::wstring_convert<std::codecvt_utf8<char32_t>, char32_t>("?").to_bytes(wide);
  }
};

bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

std::string_view line_table_of(const char* code) {
  const char* table = field(code, kLineTable);
  return {table + kBytes, field<size_t>(table, kLength)};
}

/// A copy of what a code object says of its lines. Its address may be another's by the next launch.
class Code {
 public:
  Code(const Interpreter& python, const char* code)
      : first_line_(python.line_at(code, -1)),
        line_table_(line_table_of(code)),
        file_(python.bytes_of(field(code, kFile))),
        function_(python.bytes_of(field(code, kFunction))),
        lasts_(ends_with(file_, ".py") && function_ != "<module>") {}

  /// Comparing costs more than all else, and no function's file is edited and loaded again between
  /// two launches in quick succession. Generated code may be.
  bool is(const Interpreter& python, const char* code, int64_t now_ns) {
    const char* table = field(code, kLineTable);
    if (lasts_ && table == table_address_ && now_ns < trusted_until_ns_) return true;
    if (line_table_ != line_table_of(code) || file_ != python.bytes_of(field(code, kFile)) ||
        function_ != python.bytes_of(field(code, kFunction)) ||
        first_line_ != python.line_at(code, -1)) {
      return false;
    }
    table_address_ = table;
    trusted_until_ns_ = now_ns + kTrustedNs;
    return true;
  }

 private:
  static constexpr int64_t kTrustedNs = 5'000'000;

  const int first_line_;
  const std::string line_table_, file_, function_;
  const bool lasts_;
  const char* table_address_ = nullptr;
  int64_t trusted_until_ns_ = 0;
};

struct Frame {
  const char *code, *instruction;
};

/// Every stack seen, as a tree of frames, so that a known one costs a look-up for each.
class Stacks {
 public:
  size_t most_frames() const { return made_ < kMostStacks ? kDeepestStack : kFewFrames; }

  /// The `frames` go from the innermost to the outermost.
  PythonStack find(const Frame* frames, size_t depth, const Interpreter& python) {
    const int64_t now_ns = clock_.now();
    PythonStack stack;
    for (size_t level = 0; level < depth; ++level) {
      const Frame frame = frames[depth - 1 - level];
      const Key key{frame.instruction, stack.id};
      // Most of a stack is as it was at the last launch.
      auto*& entry = last_[level];
      if (!entry || entry->first != key) entry = &entry_for(key);
      Node& node = entry->second;
      if (node.address != frame.code || !node.code->is(python, frame.code, now_ns)) {
        const BlockedSignals while_allocating;
        auto& code = codes_[frame.code];
        if (!code || !code->is(python, frame.code, now_ns)) {
          code = std::make_shared<Code>(python, frame.code);
        }
        node = {frame.code, code, describe(stack, frame, python)};
        ++made_;
      }
      stack = node.stack;
    }
    return stack;
  }

 private:
  using Key = std::pair<const char*, uint32_t>;
  struct Hash {
    size_t operator()(const Key& key) const noexcept {
      return reinterpret_cast<uintptr_t>(key.first) + (size_t{key.second} << 20);
    }
  };
  struct Node {
    const char* address = nullptr;
    std::shared_ptr<Code> code;
    PythonStack stack;
  };

  std::pair<const Key, Node>& entry_for(const Key& key) {
    if (const auto known = nodes_.find(key); known != nodes_.end()) return *known;
    const BlockedSignals while_allocating;
    return *nodes_.try_emplace(key).first;
  }

  static PythonStack describe(const PythonStack& caller, Frame frame, const Interpreter& python) {
    const auto offset = frame.instruction - (frame.code + python.layout->bytecode);
    const int line = python.line_at(frame.code, static_cast<int>(offset));
    const std::string file = python.text_of(field(frame.code, kFile));
    const std::string function = python.text_of(field(frame.code, kFunction));
    const bool tunes = ends_with(file, "/triton/runtime/autotuner.py") &&
                       (function == "_bench" || function == "kernel_call");
    const bool differentiates = ends_with(file, "/torch/autograd/__init__.py") &&
                                (function == "backward" || function == "grad");
    return {symbols().intern(std::to_string(caller.id) + '\n' + std::to_string(line) + '\n' + file +
                             '\n' + function),
            caller.tunes || tunes, caller.differentiates || differentiates};
  }

  std::unordered_map<Key, Node, Hash> nodes_;
  std::unordered_map<const char*, std::shared_ptr<Code>> codes_;
  std::pair<const Key, Node>* last_[kDeepestStack] = {};
  const Clock clock_;
  size_t made_ = 0;
};

}  // namespace

PythonStack python_stack() {
  if (!python_is_running()) return {};
  static const Interpreter python;
  const char* state = python.layout ? python.thread_state() : nullptr;
  if (!state) return {};
  const Layout& at = *python.layout;

  static auto& stacks = *new Stacks;
  static auto& mutex = *new std::mutex;
  std::lock_guard lock(mutex);
  static Frame frames[kDeepestStack];
  size_t depth = 0;
  for (const char* frame = field(at.cframe ? field(state, at.cframe) : state, at.frame);
       frame && depth < stacks.most_frames(); frame = field(frame, at.previous)) {
    if (frame[at.owner] >= kInternalOwner) continue;
    const char* code = field(frame, at.code);
    code -= reinterpret_cast<uintptr_t>(code) & 3;  // from 3.14 on, these bits are a tag
    if (code && field(code, kType) == python.code_type) {
      frames[depth++] = {code, field(frame, kInstruction)};
    }
  }
  return stacks.find(frames, depth, python);
}

}  // namespace kernelprof
