#include <atomic>
#include <mutex>
#include <thread>

#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/abort_channel.h>

namespace levin::detail {

/// A receive that stays posted, and takes one message from any rank.
struct Inbox {
  c10::weak_intrusive_ptr<c10d::Backend> backend;
  std::vector<at::Tensor> message;
  c10::intrusive_ptr<c10d::Work> listening;
};

namespace {

constexpr int64_t kAbortMessageBytes = 4096;

// Far from the tags that a host program may use on its own group.
constexpr int kAbortTag = 0x4c65'7601;
constexpr int kSilentTag = 0x4c65'7602;

at::Tensor blank_message() {
  return at::zeros({kAbortMessageBytes}, at::kByte);
}

char* text_of(const at::Tensor& message) {
  return static_cast<char*>(message.data_ptr());
}

/// Returns whether `action` succeeded. A broken connection is expected here.
bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// Gloo cannot cancel a posted receive, and a message for one that was dropped
/// blocks the connection. A host may wrap its back end many times, so each back
/// end keeps one inbox for as long as it lives.
class Inboxes {
 public:
  static Inboxes& instance() {
    static auto* const never_destroyed = new Inboxes;  // groups may be static
    return *never_destroyed;
  }

  std::shared_ptr<Inbox> of(const BackendPtr& backend) {
    const std::scoped_lock lock(mutex_);
    for (const auto& inbox : all_) {
      if (inbox->backend.lock() == backend) {
        return inbox;
      }
    }
    const auto inbox = std::make_shared<Inbox>(
        Inbox{.backend = c10::weak_intrusive_ptr<c10d::Backend>(backend),
              .message = {blank_message()},
              .listening = {}});
    if (is_gloo(*backend) && backend->getSize() > 1) {
      inbox->listening = backend->recvAnysource(inbox->message, kAbortTag);
    }
    return all_.emplace_back(inbox);
  }

  void drop_orphans() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(all_,
                  [](const auto& inbox) { return inbox->backend.expired(); });
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Inbox>> all_;
};

}  // namespace

AbortChannel::AbortChannel(BackendPtr backend)
    : backend_(std::move(backend)), inbox_(Inboxes::instance().of(backend_)) {}

AbortChannel::~AbortChannel() {
  backend_.reset();
  Inboxes::instance().drop_orphans();
}

bool AbortChannel::has_message() const {
  return std::atomic_ref(*text_of(inbox_->message.front())).load() != '\0';
}

std::string AbortChannel::receive() {
  const auto listening = std::exchange(inbox_->listening, {});
  const bool has_heard = listening && succeeds([&] {
                           listening->wait(std::chrono::milliseconds(300));
                         });
  return has_heard ? text_of(inbox_->message.front()) : "";
}

void AbortChannel::send(std::string_view reason) const {
  if (!is_gloo(*backend_)) {
    return;
  }
  std::vector<at::Tensor> message = {blank_message()};
  reason.copy(text_of(message.front()), kAbortMessageBytes - 1);

  // Gloo writes on the calling thread, where a SIGPIPE would end the program.
  const BlockedSignals blocked;
  std::thread([&] {
    std::vector<c10::intrusive_ptr<c10d::Work>> sends;
    for (int rank = 0; rank < backend_->getSize(); ++rank) {
      if (rank != backend_->getRank()) {
        succeeds(
            [&] { sends.push_back(backend_->send(message, rank, kAbortTag)); });
      }
    }
    for (const auto& send : sends) {
      succeeds([&] { send->wait(std::chrono::seconds(1)); });
    }
  }).join();
}

void AbortChannel::close_connections() const {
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
