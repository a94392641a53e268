#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <levin/core/api.h>

namespace levin {

/// Logged values by name, in the order in which they first appeared.
class LEVIN_API Results {
 public:
  using Entry = std::pair<std::string, double>;

  Results();
  Results(const Results& other);
  Results& operator=(const Results& other);
  ~Results();

  /// A missing name is an Error that lists the names there are.
  double at(std::string_view name) const;
  std::optional<double> find(std::string_view name) const;
  bool contains(std::string_view name) const;

  void set(std::string_view name, double value);

  /// Sets everything that `later` holds.
  void update(const Results& later);

  const Entry* begin() const;
  const Entry* end() const;
  bool empty() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
