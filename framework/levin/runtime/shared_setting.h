#pragma once

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

namespace levin::detail {

/// A setting of the whole process, which several runs may hold at once. The
/// newest holder's value is in effect. Once the last has let go, in whatever
/// order, the host's value is back.
template <typename Value>
class SharedSetting {
 public:
  /// With `is_per_thread`, each thread has a value of its own, which new
  /// threads inherit. A holder then only affects the thread that it is on.
  SharedSetting(Value (*get)(), void (*set)(Value), bool is_per_thread = false)
      : get_(get), set_(set), is_per_thread_(is_per_thread) {}

  void hold(const void* holder, Value value) {
    const std::scoped_lock lock(mutex_);
    if (holds_.empty()) {
      hosts_value_ = get_();
    }
    holds_.push_back({holder, std::this_thread::get_id(), value});
    change_to(value);
  }

  void release(const void* holder) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(holds_,
                  [&](const Hold& hold) { return hold.holder == holder; });

    Value value = hosts_value_;
    for (const Hold& hold : holds_) {
      if (!is_per_thread_ || hold.thread == std::this_thread::get_id()) {
        value = hold.value;
      }
    }
    change_to(value);
  }

 private:
  struct Hold {
    const void* holder;
    std::thread::id thread;
    Value value;
  };

  // Setting the thread count is slow, even if it stays the same.
  void change_to(Value value) const {
    if (get_() != value) {
      set_(value);
    }
  }

  Value (*get_)();
  void (*set_)(Value);
  bool is_per_thread_;

  std::mutex mutex_;
  Value hosts_value_{};
  std::vector<Hold> holds_;  // the newest is last
};

}  // namespace levin::detail
