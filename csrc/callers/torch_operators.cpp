#include "callers/torch_operators.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "callers/caller.h"
#include "callers/torch_library.h"
#include "names.h"
#include "scopes.h"

namespace kernelprof {

struct TorchOperators::Target {
  std::shared_ptr<Sink> sink;
  Clock clock;
  const TorchLibrary* torch = nullptr;
};

using Target = TorchOperators::Target;

struct OpenOperator {
  const TorchCall* call;  ///< only compared, as another thread may have ended it
  std::shared_ptr<Target> target;
  TorchArguments arguments;
  Operator record;
  int64_t sequence = kAbsent;
  bool is_of_the_engine = false, is_claimed = false;
};

struct OpenOperators {
  std::vector<OpenOperator> calls;  ///< outermost first
  bool has_run_backward = false;
};

namespace {

/// An operator bears the number of its thread's next backward node, so several may share one.
struct Numbered {
  uint64_t thread;
  int64_t sequence;
  /// The last to begin, which made the node, unless a function in C++ did. That is the outermost.
  int64_t latest, outermost;
};

class ForwardOperators {
 public:
  Numbered& at(uint64_t thread, int64_t sequence) {
    Numbered& entry = entries_[(thread * 40503 + sequence) % std::size(entries_)];
    if (entry.thread != thread || entry.sequence != sequence) entry = {thread, sequence, 0, 0};
    return entry;
  }

 private:
  Numbered entries_[1 << 17];
};

std::atomic<bool> is_following{false};
std::atomic<int64_t> last_id{0};
/// Guards those below. No operator runs while it is held.
std::mutex& following_mutex = *new std::mutex;
std::shared_ptr<Target>& current_target = *new std::shared_ptr<Target>;
const TorchLibrary* observed = nullptr;
uint64_t observers[2];
ForwardOperators forward_operators;

std::string with_tabs(const std::vector<std::string>& texts) {
  std::string line;
  for (const std::string& text : texts) (line += text) += '\t';
  return line;
}

/// The text that docs/format.md describes.
std::string description_of(std::string name, const TorchArguments& arguments) {
  std::replace(name.begin(), name.end(), '\n', '?');
  std::string shapes;
  for (const auto& shape : arguments.shapes) {
    for (const int64_t size : shape) (shapes += std::to_string(size)) += ' ';
    shapes += '\t';
  }
  return name + '\n' + shapes + '\n' + with_tabs(arguments.types) + '\n' +
         with_tabs(arguments.scalars);
}

/// Observers are removed by an operator's thread, as a profile may end in a signal handler.
void stop_observing() {
  const std::unique_lock lock(following_mutex,
                              std::try_to_lock);  // in a forked child it may never be free
  if (!lock || is_following || !observed) return;
  for (const uint64_t observer : observers) observed->remove_observer(observer);
  observed = nullptr;
}

void open_operator(const TorchCall& call, bool is_backward) {
  std::unique_lock lock(following_mutex);
  OpenOperator made{&call, current_target, {}, {0, kAbsent, ++last_id}};
  lock.unlock();
  if (!made.target || made.target->torch->ends_elsewhere(call)) return;
  const TorchLibrary& torch = *made.target->torch;
  made.arguments = torch.arguments(call);
  auto& operators = this_thread().operators;
  if (!operators) operators = std::make_shared<OpenOperators>();
  Operator& record = made.record;
  OpenOperator* parent = operators->calls.empty() ? nullptr : &operators->calls.back();
  if (parent) record.parent = parent->record.id, record.forward = parent->record.forward;

  const int64_t sequence = made.sequence = torch.sequence_number(call);
  made.is_of_the_engine = std::strstr(torch.name(call), "autograd::engine");
  const bool may_get_gradient = sequence >= 0 && !is_backward;
  if (may_get_gradient) {
    record.stack = python_stack().id;
    lock.lock();
    Numbered& numbered = forward_operators.at(torch.current_thread(), sequence);
    numbered.latest = record.id;
    if (!parent || parent->sequence != sequence) numbered.outermost = record.id;
  } else if (is_backward) {
    operators->has_run_backward = true;
    lock.lock();
    const Numbered numbered =
        sequence < 0 ? Numbered{} : forward_operators.at(torch.forward_thread(call), sequence);
    record.forward =
        std::strstr(torch.name(call), "CppNode") ? numbered.outermost : numbered.latest;
    // The engine's own step around the node also adds up the gradients that it gives.
    if (parent && parent->is_of_the_engine) {
      parent->record.forward = record.forward;
    }
  }
  record.thread = this_thread().id;
  record.start_ns = made.target->clock.now();
  operators->calls.push_back(std::move(made));
  if (may_get_gradient) claim_operator();
}

template <bool kIsBackward>
std::unique_ptr<char> on_start(const TorchCall& call) noexcept {
  try {
    is_following ? open_operator(call, kIsBackward) : stop_observing();
  } catch (const std::exception&) {  // out of memory: its launches count for its parent
  }
  return nullptr;
}

void on_end(const TorchCall& call, void*) noexcept {
  if (!this_thread().operators) return;
  auto& calls = this_thread().operators->calls;
  const auto found = std::find_if(calls.rbegin(), calls.rend(),
                                  [&](const OpenOperator& open) { return open.call == &call; });
  if (found == calls.rend()) return;
  if (found->is_claimed && is_following) {
    const Target& target = *found->target;
    attempt(*target.sink, {code::kMissingDetails, "Some launches have no operator"}, [&] {
      Operator& record = found->record;
      record.duration_ns = target.clock.now() - record.start_ns;
      record.description =
          symbols().intern(description_of(target.torch->name(call), found->arguments));
      target.sink->write(record);
    });
  }
  calls.erase(std::next(found).base(), calls.end());
}

}  // namespace

TorchOperators::TorchOperators(std::shared_ptr<Sink> sink, Clock clock)
    : target_(new Target{std::move(sink), clock}) {
  [[maybe_unused]] static const int fork_handler =
      pthread_atfork(nullptr, nullptr, [] { is_following = false; });
  look_for_pytorch();
}

TorchOperators::~TorchOperators() {
  if (!target_->torch || !is_following.exchange(false)) return;
  if (const std::unique_lock lock{following_mutex, std::try_to_lock}) current_target.reset();
}

void TorchOperators::look_for_pytorch() {
  if (has_looked_enough_) return;
  const BlockedSignals while_allocating;
  constexpr Consequence kNone{code::kMissingDetails, "PyTorch's operators are not recorded"};
  has_looked_enough_ = !attempt(*target_->sink, kNone, [&] {
    const TorchLibrary* torch = TorchLibrary::loaded();
    std::lock_guard lock(following_mutex);
    if (!torch || target_->torch) return;
    target_->torch = torch;
    current_target = target_;
    is_following = true;
    if (std::exchange(observed, torch)) return;
    for (const auto scope : {TorchObserver::kOperators, TorchObserver::kBackwardNodes}) {
      TorchObserver observer{scope ? on_start<true> : on_start<false>, on_end};
      observer.scopes[scope] = true;
      observers[scope] = torch->add_observer(observer);
    }
  }) || is_following;
}

int64_t claim_operator() {
  if (!this_thread().operators) return 0;
  auto& calls = this_thread().operators->calls;
  auto open = calls.rbegin();
  while (open != calls.rend() && !std::exchange(open->is_claimed, true)) ++open;
  return calls.empty() ? 0 : calls.back().record.id;
}

bool runs_backward_passes() {
  return this_thread().operators && this_thread().operators->has_run_backward;
}

}  // namespace kernelprof
