#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace mlflow {

/// A logged value. Its time is in milliseconds since 1970.
struct Point {
  std::string name{};
  double value = 0;
  int64_t step = 0;
  int64_t time = 0;
};

struct Artifact {
  std::string path;
  std::string bytes;
};

struct Amount {
  size_t points = 0;
  size_t artifacts = 0;
};

/// What waits to be sent. When it is full, the oldest entries give way. Any
/// thread may call it.
class Outbox {
 public:
  explicit Outbox(size_t most_points) : most_points_(most_points) {}

  void add(Point point);
  void add(Artifact artifact);

  /// What these return counts as unsent until it is settled.
  std::vector<Point> take_points(size_t most);
  std::optional<Artifact> take_artifact();
  void settle_points(bool have_arrived);
  void settle_artifact(bool has_arrived);

  std::vector<Point> unsent_points() const;
  void forget_points();

  Amount waiting() const;

  /// What has not arrived: it is unsent, or was dropped or refused.
  Amount missing() const;
  bool has_overflowed() const;

 private:
  const size_t most_points_;

  mutable std::mutex mutex_;
  std::deque<Point> points_;
  std::vector<Point> taken_points_;
  std::deque<Artifact> artifacts_;
  size_t artifact_bytes_ = 0;
  Amount missing_;
  bool has_overflowed_ = false;
};

/// Points as a text for a checkpoint, and back.
std::string format_points(const std::vector<Point>& points);
std::vector<Point> parse_points(const std::string& text);

}  // namespace mlflow
