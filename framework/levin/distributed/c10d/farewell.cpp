#include <atomic>
#include <thread>

#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/farewell.h>

namespace levin::detail {
namespace {

constexpr int64_t kFarewellBytes = 4096;

// Far from the tags that a host program may use on its own group.
constexpr int kFarewellTag = 0x4c65'7601;
constexpr int kSilentTag = 0x4c65'7602;

at::Tensor blank_message() {
  return at::zeros({kFarewellBytes}, at::kByte);
}

char* text_of(const at::Tensor& message) {
  return static_cast<char*>(message.data_ptr());
}

/// Whether `action` went through. Here a broken connection is no surprise.
bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

Farewell::Farewell(BackendPtr backend)
    : backend_(std::move(backend)), inbox_{blank_message()} {
  if (is_gloo(*backend_) && backend_->getSize() > 1) {
    listening_ = backend_->recvAnysource(inbox_, kFarewellTag);
  }
}

bool Farewell::has_come() const {
  return std::atomic_ref(*text_of(inbox_.front())).load() != '\0';
}

std::string Farewell::hear() {
  const auto listening = std::exchange(listening_, {});
  const bool has_heard = listening && succeeds([&] {
                           listening->wait(std::chrono::milliseconds(300));
                         });
  return has_heard ? text_of(inbox_.front()) : "";
}

void Farewell::say(std::string_view words) const {
  if (!is_gloo(*backend_)) {
    return;
  }
  std::vector<at::Tensor> message = {blank_message()};
  words.copy(text_of(message.front()), kFarewellBytes - 1);

  // Gloo writes on the calling thread, where a SIGPIPE would end the program.
  const BlockedSignals blocked;
  std::thread([&] {
    std::vector<c10::intrusive_ptr<c10d::Work>> sends;
    for (int rank = 0; rank < backend_->getSize(); ++rank) {
      if (rank != backend_->getRank()) {
        succeeds([&] {
          sends.push_back(backend_->send(message, rank, kFarewellTag));
        });
      }
    }
    for (const auto& send : sends) {
      succeeds([&] { send->wait(std::chrono::seconds(1)); });
    }
  }).join();
}

void Farewell::hang_up() const {
  succeeds([&] {
    if (!is_gloo(*backend_)) {
      backend_->abort();
      return;
    }
    // Gloo has no abort, but closes every connection when a wait times out.
    std::vector<at::Tensor> never = {blank_message()};
    backend_->recvAnysource(never, kSilentTag)
        ->wait(std::chrono::milliseconds(1));
  });
}

}  // namespace levin::detail
