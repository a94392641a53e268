#pragma once

#include <mutex>
#include <string>

namespace mlflow {

/// What has gone wrong, kept for the training thread to tell the user.
class Trouble {
 public:
  /// A problem that the user should hear of. Only the first one is kept.
  void report(const std::string& problem) {
    const std::scoped_lock lock(mutex_);
    if (problem_.empty()) {
      problem_ = problem;
    }
  }

  /// It is empty as long as all is well.
  std::string problem() const {
    const std::scoped_lock lock(mutex_);
    return problem_;
  }

 private:
  mutable std::mutex mutex_;
  std::string problem_;
};

}  // namespace mlflow
