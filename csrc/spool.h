#pragma once

#include <sys/stat.h>

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sink.h"

namespace kernelprof {

/// A file that only grows. Once a write fails, it takes no more, and its header says why.
class SpoolFile {
 public:
  /// Takes over `descriptor`; throws if that is -1.
  SpoolFile(int descriptor, const std::string& path);
  SpoolFile(const SpoolFile&) = delete;
  ~SpoolFile();

  bool append(const std::string& bytes);
  /// What was appended whole.
  std::string read() const;
  /// The errno of the write that failed, or 0.
  int failure() const { return failure_; }

 private:
  /// A program may close every descriptor, and then get our number for a file of its own.
  bool still_ours() const;

  const int descriptor_;
  struct stat opened_{};
  size_t size_ = 0;
  int32_t failure_ = 0;
};

/// Empties a sink into chunks, each of which can be read without those after it. The format is
/// described in docs/format.md.
class Spool {
 public:
  explicit Spool(Sink& sink) : sink_(sink) {}

  /// Chunks go to these new files too, from the first one on. Call it at most once.
  void add_files(const std::vector<std::string>& paths);
  /// Chunks are kept for `kept`: in memory, and past 16 MB in an unnamed file. Call it first.
  void keep();
  std::string kept();

  /// `whole` says that, should nothing follow, no record is missing.
  void flush(bool whole = false);
  /// Closes the files; later chunks go nowhere.
  void close();

 private:
  std::string kept_chunks() const;
  std::string encode(const Batch& batch, bool whole);
  void keep_chunk(std::string chunk);

  Sink& sink_;
  std::mutex mutex_;
  /// Until there is somewhere to write, records stay in the sink.
  bool opened_ = false;
  std::deque<SpoolFile> files_;
  size_t symbols_written_ = 0;
  size_t labels_written_ = 0;
  size_t notes_written_ = 0;

  bool keeps_ = false;
  std::unique_ptr<SpoolFile> overflow_;
  bool cannot_overflow_ = false;
  std::vector<std::string> in_memory_;
  size_t bytes_in_memory_ = 0;
};

}  // namespace kernelprof
