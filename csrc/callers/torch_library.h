#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kernelprof {

/// PyTorch's at::RecordFunction: one call of an operator.
struct TorchCall;

/// Laid out as at::RecordFunctionCallback.
struct TorchObserver {
  enum Scope { kOperators, kBackwardNodes };

  std::unique_ptr<char> (*start)(const TorchCall&);
  void (*end)(const TorchCall&, void*);
  double sampled = 1;
  std::array<bool, 10> scopes{};
  bool needs_inputs = true, needs_outputs = false, needs_ids = false;
};

/// The arguments of an operator. Scalars are read only where the work depends on them.
struct TorchArguments {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<std::string> types, scalars;
};

/// The program's own PyTorch, which we neither link to nor have the headers of.
class TorchLibrary {
 public:
  /// Null while it is not loaded. Throws if it is of a build that we cannot read.
  static const TorchLibrary* loaded();

  uint64_t (*add_observer)(TorchObserver);
  void (*remove_observer)(uint64_t handle);
  /// PyTorch's own number for this thread.
  uint64_t (*current_thread)();
  const char* (*name)(const TorchCall&);
  bool (*ends_elsewhere)(const TorchCall&);

  /// A backward node has the number that its thread had when it ran the forward operator. It is
  /// negative where no gradient is recorded.
  int64_t sequence_number(const TorchCall& call) const;
  uint64_t forward_thread(const TorchCall& call) const;
  /// Only while the call starts. Empty for tensors that have no plain sizes.
  TorchArguments arguments(const TorchCall& call) const noexcept;

 private:
  explicit TorchLibrary(void* handle);

  std::vector<std::vector<int64_t>> (*shapes_)(const TorchCall&, bool flattened);
  std::vector<std::string> (*types_)(const TorchCall&);
  std::string (*text_of_)(const char* value, bool quoted);
  size_t sequence_offset_;
};

}  // namespace kernelprof
