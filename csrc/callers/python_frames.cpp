// Reads this thread's Python frames without the GIL: frameworks release it around CUDA calls, and
// taking it here could deadlock them. The frames cannot change while their thread is in here.

#include <algorithm>
#include <codecvt>
#include <cstring>
#include <locale>
#include <optional>
#include <string_view>
#include <utility>

#include "callers/caller.h"
#include "host_python.h"

namespace kernelprof {
namespace {

/// Offsets in CPython's structs, from its headers, for 64-bit builds with a GIL.
struct Layout {
  unsigned minor;
  int cframe;  ///< in the thread's state; 0 if that holds the frame itself
  int frame;
  int code, previous, owner;  ///< in a frame
  int bytecode;               ///< in a code object
  int characters;             ///< in a compact ASCII string
};
constexpr Layout kLayouts[] = {{11, 56, 8, 32, 48, 69, 184, 48},
                               {12, 56, 0, 0, 8, 70, 192, 40},
                               {13, 0, 72, 0, 8, 70, 200, 40},
                               {14, 0, 72, 0, 8, 74, 208, 40}};
constexpr int kInstruction = 56, kType = 8, kFile = 112, kFunction = 120, kLineTable = 136;
constexpr int kStringState = 32;
constexpr char kCompactAscii = 0x60;
/// From this owner on, a frame is the interpreter's own, with no code of the program.
constexpr char kInternalOwner = 3;
constexpr size_t kUsualLength = 400;
constexpr std::string_view kAutotuner = "/triton/runtime/autotuner.py";

struct Interpreter {
  const Layout* layout = nullptr;
  const char* (*thread_state)() = python_symbol<const char*()>("PyGILState_GetThisThreadState");
  int (*line_at)(const char*, int) = python_symbol<int(const char*, int)>("PyCode_Addr2Line");
  const char* code_type = python_symbol<const char>("PyCode_Type");
  using Widen = char32_t*(const char*, char32_t*, ssize_t, int);
  Widen* widen = python_symbol<Widen>("PyUnicode_AsUCS4");
  ssize_t (*length)(const char*) = python_symbol<ssize_t(const char*)>("PyUnicode_GetLength");
  using ReadBytes = int(const char*, const char**, ssize_t*);
  ReadBytes* read_bytes = python_symbol<ReadBytes>("PyBytes_AsStringAndSize");

  Interpreter() {
    const auto* version = python_symbol<const unsigned long>("Py_Version");
    const bool free_threaded = python_symbol<void>("_Py_DecRefShared");
    for (const Layout& known : kLayouts) {
      if (version && !free_threaded && *version >> 16 == (3 << 8 | known.minor)) layout = &known;
    }
  }

  /// Unlike PyUnicode_AsUTF8, this allocates no Python memory. The text may be put in `storage`.
  std::string_view text(const char* string, std::string& storage) const {
    if ((string[kStringState] & kCompactAscii) == kCompactAscii) {
      return {string + layout->characters, static_cast<size_t>(length(string))};
    }
    std::u32string wide(length(string), 0);
    widen(string, wide.data(), wide.size(), 0);
    return storage =
               std::wstring_convert<std::codecvt_utf8<char32_t>, char32_t>("?").to_bytes(wide);
  }

  void add_line(std::string& lines, const char* string) const {
    std::string storage;
    const size_t start = (lines += '\n').size();
    lines += text(string, storage);
    const auto is_control = [](unsigned char c) { return c < ' '; };
    std::replace_if(lines.begin() + start, lines.end(), is_control, '?');
  }
};

const char* field(const char* object, int offset) {
  const char* value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

/// Python decodes the code's table of lines from its start, which in a long function costs more
/// than a launch. Answers are kept by the table's contents, as addresses are reused.
int line_of(const Interpreter& python, const char* code, int offset) {
  struct Answer {
    size_t table;
    int first_line, offset, line;
  };
  static thread_local Answer answers[128];
  const char* bytes = nullptr;
  ssize_t size = 0;
  python.read_bytes(field(code, kLineTable), &bytes, &size);
  const size_t table = std::hash<std::string_view>()({bytes, static_cast<size_t>(size)});
  const int first_line = python.line_at(code, -1);
  Answer& known = answers[(table + offset / 2) % std::size(answers)];
  if (known.table != table || known.first_line != first_line || known.offset != offset) {
    known = {table, first_line, offset, python.line_at(code, offset)};
  }
  return known.line;
}

enum Author { kProgram, kPackage, kFramework };

Author author_of(std::string_view file) {
  const auto after = [file](std::string_view part) {
    const void* found = memmem(file.data(), file.size(), part.data(), part.size());
    return found ? static_cast<const char*>(found) - file.data() + part.size() : 0;
  };
  const size_t package = after("-packages/");
  if (!package) {
    const bool is_pythons = after("<frozen ") || after("/lib/python3");
    return is_pythons || after("/kernelprof/capture/") ? kFramework : kProgram;
  }
  for (const std::string_view name :
       {"torch/", "cupy", "numba", "cuda/", "triton/", "jax", "kernelprof/capture/"}) {
    if (file.substr(package, name.size()) == name) return kFramework;
  }
  return kPackage;
}

}  // namespace

bool python_frames(std::string& text) {
  if (!python_is_running()) return false;
  static const Interpreter python;
  const char* state = python.layout ? python.thread_state() : nullptr;
  if (!state) return false;
  const Layout& at = *python.layout;

  struct Found {
    Author author;
    const char *frame, *code;
  };
  std::optional<Found> best;
  std::string storage;
  const char* last_file = nullptr;
  bool tunes = false;
  text.reserve(kUsualLength);
  const char* frame = field(at.cframe ? field(state, at.cframe) : state, at.frame);
  for (; frame && !(best && best->author == kProgram); frame = field(frame, at.previous)) {
    if (frame[at.owner] >= kInternalOwner) continue;
    const char* code = field(frame, at.code);
    code -= reinterpret_cast<uintptr_t>(code) & 3;  // from 3.14 on, these bits are a tag
    if (!code || field(code, kType) != python.code_type) continue;
    const char* file = field(code, kFile);
    if (std::exchange(last_file, file) == file) continue;
    if (!best) python.add_line(text, file);
    const std::string_view path = python.text(file, storage);
    const Author author = author_of(path);
    if (path.size() > kAutotuner.size() &&
        path.substr(path.size() - kAutotuner.size()) == kAutotuner) {
      const std::string_view function = python.text(field(code, kFunction), storage);
      tunes |= function == "_bench" || function == "kernel_call";
    }
    if (!best || author < best->author) best = Found{author, frame, code};
  }
  if (!best) return false;
  const auto offset = field(best->frame, kInstruction) - (best->code + at.bytecode);
  const int line = line_of(python, best->code, static_cast<int>(offset));
  python.add_line(text, field(best->code, kFile));
  (text += '\n') += std::to_string(line);
  python.add_line(text, field(best->code, kFunction));
  return tunes;
}

}  // namespace kernelprof
