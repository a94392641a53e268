#include "outbox.h"

#include <charconv>
#include <sstream>

#include "text.h"

namespace mlflow {
namespace {

/// With some overhead, so that the number of empty texts is bounded too.
size_t footprint(const Artifact& artifact) {
  return artifact.path.size() + artifact.bytes.size() + 256;
}

}  // namespace

void Outbox::add(Point point) {
  const std::scoped_lock lock(mutex_);
  points_.push_back(std::move(point));
  ++missing_.points;
  if (points_.size() > most_points_) {
    points_.pop_front();
    has_overflowed_ = true;
  }
}

void Outbox::add(Artifact artifact) {
  constexpr size_t kMostBytes = 64 << 20;
  const std::scoped_lock lock(mutex_);
  artifact_bytes_ += footprint(artifact);
  artifacts_.push_back(std::move(artifact));
  ++missing_.artifacts;
  while (artifact_bytes_ > kMostBytes && artifacts_.size() > 1) {
    artifact_bytes_ -= footprint(artifacts_.front());
    artifacts_.pop_front();
    has_overflowed_ = true;
  }
}

std::vector<Point> Outbox::take_points(size_t most) {
  const std::scoped_lock lock(mutex_);
  while (!points_.empty() && taken_points_.size() < most) {
    taken_points_.push_back(std::move(points_.front()));
    points_.pop_front();
  }
  return taken_points_;
}

std::optional<Artifact> Outbox::take_artifact() {
  const std::scoped_lock lock(mutex_);
  if (artifacts_.empty()) {
    return std::nullopt;
  }
  Artifact artifact = std::move(artifacts_.front());
  artifacts_.pop_front();
  artifact_bytes_ -= footprint(artifact);
  return artifact;
}

void Outbox::settle_points(bool have_arrived) {
  const std::scoped_lock lock(mutex_);
  missing_.points -= have_arrived ? taken_points_.size() : 0;
  taken_points_.clear();
}

void Outbox::settle_artifact(bool has_arrived) {
  const std::scoped_lock lock(mutex_);
  missing_.artifacts -= has_arrived ? 1 : 0;
}

std::vector<Point> Outbox::unsent_points() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Point> unsent = taken_points_;
  unsent.insert(unsent.end(), points_.begin(), points_.end());
  return unsent;
}

void Outbox::forget_points() {
  const std::scoped_lock lock(mutex_);
  missing_.points -= points_.size();
  points_.clear();
}

Amount Outbox::waiting() const {
  const std::scoped_lock lock(mutex_);
  return {.points = points_.size(), .artifacts = artifacts_.size()};
}

Amount Outbox::missing() const {
  const std::scoped_lock lock(mutex_);
  return missing_;
}

bool Outbox::has_overflowed() const {
  const std::scoped_lock lock(mutex_);
  return has_overflowed_;
}

std::string format_points(const std::vector<Point>& points) {
  std::string text;
  for (const Point& point : points) {
    text += std::to_string(point.step) + ' ' + std::to_string(point.time) +
            ' ' + decimal(point.value) + ' ' + point.name + '\n';
  }
  return text;
}

std::vector<Point> parse_points(const std::string& text) {
  std::istringstream lines(text);
  lines.imbue(std::locale::classic());

  // A stream reads neither "nan" nor "inf" as a number.
  std::vector<Point> points;
  Point point;
  for (std::string value; lines >> point.step >> point.time >> value &&
                          std::getline(lines.ignore(), point.name);) {
    std::from_chars(value.data(), value.data() + value.size(), point.value);
    points.push_back(point);
  }
  return points;
}

}  // namespace mlflow
