#include "lines/cubins.h"

#include <cstring>
#include <utility>

#include "background_thread.h"
#include "cuda/cupti_api.h"

namespace kernelprof {

uint32_t crc_of(std::string_view cubin) {
  CUpti_GetCubinCrcParams params{CUpti_GetCubinCrcParamsSize, cubin.size(), cubin.data(), 0};
  KP_CUPTI(cuptiGetCubinCrc, &params);
  return static_cast<uint32_t>(params.cubinCrc);
}

void write_cubin(Sink& sink, std::string_view cubin) {
  const CubinHead head{crc_of(cubin), static_cast<uint32_t>(cubin.size())};
  Batch batch;
  batch.cubins.resize(sizeof head + cubin.size());
  std::memcpy(batch.cubins.data(), &head, sizeof head);
  cubin.copy(batch.cubins.data() + sizeof head, cubin.size());
  sink.write(batch);
}

void Cubins::loaded(std::string_view cubin) {
  const BlockedSignals while_allocating;
  std::lock_guard lock(mutex_);
  if (!cubin.empty()) new_.emplace_back(cubin);
}

bool Cubins::write(Sink& sink, uint32_t crc, const std::string& function) {
  std::unique_lock lock(mutex_);
  std::vector<std::string> unnamed = std::exchange(new_, {});
  lock.unlock();
  for (std::string& cubin : unnamed) {
    const uint32_t own = crc_of(cubin);
    by_crc_[own].try_emplace(std::move(cubin), false);
  }
  bool is_known = false;
  for (auto& [cubin, is_written] : by_crc_[crc]) {
    if (cubin.find(".text." + function + '\0') == cubin.npos) continue;
    is_known = true;
    if (!std::exchange(is_written, true)) write_cubin(sink, cubin);
  }
  return is_known;
}

}  // namespace kernelprof
