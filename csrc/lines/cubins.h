#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "sink.h"

namespace kernelprof {

/// What samples name a cubin by. CUPTI reads only some 30 bytes for it, so cubins can share it.
uint32_t crc_of(std::string_view cubin);
void write_cubin(Sink& sink, std::string_view cubin);

/// Keeps the cubins that are loaded during a profile, until samples show which of them matter.
class Cubins {
 public:
  /// For the callback, after which the bytes are gone. Asking for their CRC there can deadlock.
  void loaded(std::string_view cubin);
  /// Writes, once, each that has that CRC and that function. Returns whether there is any.
  bool write(Sink& sink, uint32_t crc, const std::string& function);

 private:
  std::mutex mutex_;
  std::vector<std::string> new_;
  /// Whether each has been written.
  std::map<uint32_t, std::map<std::string, bool>> by_crc_;
};

}  // namespace kernelprof
