#include "spool.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "error.h"
#include "names.h"

namespace kernelprof {
namespace {

/// The magic and version, then room for an errno.
const std::string_view kHeader("KPSPOOL2\0\0\0\0\0\0\0\0", 16);
constexpr off_t kFailureOffset = 8;
constexpr size_t kMostInMemory = 16 << 20;

/// A chunk has its sections in this order, and then one of the two ends.
enum Tag : uint64_t {
  kSymbols = 1,
  kLabels,
  kNotes,
  kLaunches,
  kCopies,
  kApi,
  kAllocations,
  kScopes,
  kRanges,
  kRangeNames,
  kCounters,
  kWork,
  kEndOfChunk,
  kEndOfWhole,
  kInstructions,
  kCubins,
  kOrigins,
  kOperators,
};

static_assert(sizeof(Launch) == 80 && sizeof(Copy) == 56 && sizeof(ApiCall) == 32 &&
              sizeof(Allocation) == 40 && sizeof(Scope) == 40 && sizeof(Range) == 32 &&
              sizeof(CounterValue) == 16 && sizeof(DeclaredWork) == 24 &&
              sizeof(InstructionCount) == 32 && sizeof(Origin) == 24 && sizeof(Operator) == 56);

/// A program that was started with one of them closed would otherwise print into our file.
int above_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  return moved;
}

void add_head(std::string& chunk, Tag tag, uint64_t bytes) {
  const uint64_t head[] = {tag, bytes};
  chunk.append(reinterpret_cast<const char*>(head), sizeof head);
}

template <class Items>
void add_section(std::string& chunk, Tag tag, const Items& items) {
  if (items.empty()) return;
  const size_t bytes = items.size() * sizeof items[0];
  add_head(chunk, tag, bytes);
  chunk.append(reinterpret_cast<const char*>(items.data()), bytes);
}

template <class... Items>
size_t bytes_of(const Items&... items) {
  return ((items.size() * sizeof items[0]) + ...);
}

/// Those from `written` on, each ended by a NUL.
template <class Texts>
std::string new_texts(const Texts& texts, size_t& written) {
  std::string joined;
  for (; written < texts.size(); ++written) (joined += texts.at(written)) += '\0';
  return joined;
}

}  // namespace

SpoolFile::SpoolFile(int descriptor, const std::string& path)
    : descriptor_(above_standard_streams(descriptor)) {
  if (descriptor_ < 0) throw Error("cannot create " + path + ": " + std::strerror(errno));
  fstat(descriptor_, &opened_);
}

SpoolFile::~SpoolFile() {
  if (still_ours()) close(descriptor_);
}

bool SpoolFile::still_ours() const {
  struct stat now{};
  return fstat(descriptor_, &now) == 0 && now.st_dev == opened_.st_dev &&
         now.st_ino == opened_.st_ino;
}

bool SpoolFile::append(const std::string& bytes) {
  if (failure_) return false;
  const int programs_errno = errno;
  // Writing past the limit on file sizes would kill the program, with SIGXFSZ.
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (size_ + bytes.size() > limit.rlim_cur) failure_ = EFBIG;
  if (!still_ours()) failure_ = EBADF;
  for (size_t done = 0; !failure_ && done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, size_ + done);
    if (count >= 0) done += count;
    if (count < 0 && errno != EINTR) failure_ = errno;
  }
  if (!failure_) {
    size_ += bytes.size();
  } else if (failure_ != EBADF && size_ > 0 && limit.rlim_cur >= kHeader.size()) {
    // Overwriting needs no space. If it fails too, the missing end still marks the file.
    [[maybe_unused]] const auto count =
        pwrite(descriptor_, &failure_, sizeof failure_, kFailureOffset);
  }
  errno = programs_errno;
  return !failure_;
}

std::string SpoolFile::read() const {
  std::string bytes(size_, '\0');
  for (size_t done = 0; done < size_;) {
    const ssize_t count = pread(descriptor_, &bytes[done], size_ - done, done);
    if (count <= 0) throw Error(std::string("cannot read records back: ") + std::strerror(errno));
    done += count;
  }
  return bytes;
}

void Spool::add_files(const std::vector<std::string>& paths) {
  std::lock_guard lock(mutex_);
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  for (const std::string& path : paths) {
    files_.emplace_back(open(path.c_str(), flags, 0666), path).append(kept_chunks());
  }
  opened_ = true;
}

void Spool::keep() {
  std::lock_guard lock(mutex_);
  keeps_ = opened_ = true;
}

std::string Spool::kept() {
  std::lock_guard lock(mutex_);
  return kept_chunks();
}

std::string Spool::kept_chunks() const {
  std::string bytes = overflow_ ? overflow_->read() : "";
  bytes.replace(0, kHeader.size(), kHeader);  // nothing was lost, whatever befell the file
  bytes.reserve(bytes.size() + bytes_in_memory_);
  for (const std::string& chunk : in_memory_) bytes += chunk;
  return bytes;
}

void Spool::flush(bool whole) {
  std::lock_guard lock(mutex_);
  if (!opened_ || (!whole && !sink_.changed())) return;
  std::string chunk = encode(sink_.take(), whole);
  for (SpoolFile& file : files_) file.append(chunk);
  if (keeps_) keep_chunk(std::move(chunk));
}

void Spool::close() {
  std::lock_guard lock(mutex_);
  files_.clear();
}

std::string Spool::encode(const Batch& batch, bool whole) {
  std::string chunk;
  chunk.reserve(bytes_of(batch.launches, batch.copies, batch.api, batch.allocations, batch.scopes,
                         batch.ranges, batch.range_names, batch.counters, batch.work,
                         batch.instructions, batch.cubins, batch.origins, batch.operators) +
                2 * sizeof(Tag) * kOperators);
  add_section(chunk, kSymbols, new_texts(symbols(), symbols_written_));
  add_section(chunk, kLabels, new_texts(label_descriptions(), labels_written_));
  add_section(chunk, kNotes, new_texts(sink_.notes(), notes_written_));
  add_section(chunk, kLaunches, batch.launches);
  add_section(chunk, kCopies, batch.copies);
  add_section(chunk, kApi, batch.api);
  add_section(chunk, kAllocations, batch.allocations);
  add_section(chunk, kScopes, batch.scopes);
  add_section(chunk, kRanges, batch.ranges);
  add_section(chunk, kRangeNames, batch.range_names);
  add_section(chunk, kCounters, batch.counters);
  add_section(chunk, kWork, batch.work);
  add_section(chunk, kInstructions, batch.instructions);
  add_section(chunk, kCubins, batch.cubins);
  add_section(chunk, kOrigins, batch.origins);
  add_section(chunk, kOperators, batch.operators);
  add_head(chunk, whole ? kEndOfWhole : kEndOfChunk, 0);
  return chunk;
}

void Spool::keep_chunk(std::string chunk) {
  bytes_in_memory_ += chunk.size();
  in_memory_.push_back(std::move(chunk));
  if (cannot_overflow_ || (!overflow_ && bytes_in_memory_ < kMostInMemory)) return;
  cannot_overflow_ =
      !attempt(sink_, {code::kProfilerError, "Records stay in memory, however many"}, [&] {
        if (!overflow_) {
          const char* folder = std::getenv("TMPDIR");
          std::string path =
              std::string(folder && *folder ? folder : "/tmp") + "/kernelprof-XXXXXX";
          overflow_ = std::make_unique<SpoolFile>(mkostemp(path.data(), O_CLOEXEC), path);
          unlink(path.c_str());
          overflow_->append(std::string(kHeader));
        }
        for (; !in_memory_.empty(); in_memory_.erase(in_memory_.begin())) {
          if (!overflow_->append(in_memory_.front())) {
            throw Error(std::string("writing a temporary file failed: ") +
                        std::strerror(overflow_->failure()));
          }
          bytes_in_memory_ -= in_memory_.front().size();
        }
      });
}

}  // namespace kernelprof
