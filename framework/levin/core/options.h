#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

class Options;

namespace detail {
struct OptionNode;
struct OptionValue;

/// A copy in which the defaults taken so far stand as if they had been written.
Options resolved_copy(const Options& options);
}  // namespace detail

/// The numbers that an option may take.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;

  static constexpr Range at_least(double low) { return {.low = low}; }
  static constexpr Range above(double low) {
    return {.low = low, .excludes_low = true};
  }
  static constexpr Range between(double low, double high) {
    return {.low = low, .high = high};
  }
};

/// A value in a JSON config that knows its file and its place there, so that
/// every mistake is reported as `file: place: what is wrong`.
///
/// Reading never changes the values. Beside them, it keeps a record of the keys
/// that were asked for and the defaults that were taken, which
/// reject_unknown_keys() and to_json() use. Copies share that record, so read
/// them on one thread at a time.
class LEVIN_API Options {
 public:
  enum class Type : uint8_t {
    kAbsent,
    kNull,
    kBool,
    kInteger,  // written without a point or an exponent
    kNumber,
    kString,
    kList,
    kObject,
  };

  /// An empty object.
  Options();

  /// Comments are allowed. A repeated key is an error.
  static Options load(const std::filesystem::path& file);
  static Options parse(std::string_view json);

  /// The value under `key`, which may be absent. Absent values read as empty
  /// objects and empty lists.
  Options operator[](std::string_view key) const;
  bool contains(std::string_view key) const;
  std::vector<std::string> keys() const;
  std::vector<Options> items() const;
  Type type() const;

  /// Whether there is a value here other than null.
  bool has_value() const;

  /// This value as a bool, a number, a std::string, a path (resolved against
  /// the config file), a float64 tensor, or a std::vector of those.
  template <typename T>
  T as(const Range& range = {}) const;

  /// The value under a required key.
  template <typename T>
  T get(std::string_view key) const {
    return (*this)[key].as<T>();
  }

  /// The value under `key`, or `fallback` if the key is absent.
  template <typename T>
  T get(std::string_view key, const T& fallback, const Range& range = {}) const;
  std::string get(std::string_view key, const char* fallback) const;

  /// The value under `key`, or nothing if it is absent or null.
  template <typename T>
  std::optional<T> find(std::string_view key, const Range& range = {}) const {
    const Options value = (*this)[key];
    return value.has_value() ? std::optional(value.as<T>(range)) : std::nullopt;
  }

  /// One of `choices`, the first being the default.
  std::string choice(std::string_view key,
                     const std::vector<std::string>& choices) const;

  /// Throws an Error about this value.
  [[noreturn]] void fail(std::string_view problem) const;

  /// `file: place`, as in messages.
  std::string place() const;

  /// Throws if this object, or one inside it that has been looked into, has a
  /// key that nobody asked for.
  void reject_unknown_keys() const;

  /// A copy in which `later` wins. Objects merge key by key. A list is replaced
  /// whole, and so is an optimizer, a scheduler or any object with "options" if
  /// the later one has another "name".
  Options merged(const Options& later) const;

  /// A copy with one value changed: with("regularizers[0].weight", "0.5").
  /// A value that is not JSON is taken as a string.
  Options with(std::string_view path, std::string_view value) const;

  /// As JSON, with the defaults that have been taken and paths made absolute.
  std::string to_json() const;

 private:
  friend Options detail::resolved_copy(const Options& options);

  explicit Options(std::shared_ptr<detail::OptionNode> node);

  /// Other values at the same place, with an empty record.
  Options with_tree(std::shared_ptr<const detail::OptionValue> tree) const;

  bool as_bool() const;
  int64_t as_integer(const Range& range) const;
  double as_number(const Range& range) const;
  std::string as_string() const;
  std::filesystem::path as_path() const;
  at::Tensor as_tensor() const;
  void expect_present() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  void remember_default(bool value) const;
  void remember_default(int64_t value) const;
  void remember_default(double value) const;
  void remember_default(const std::string& value) const;
  Options default_item(size_t index) const;

  template <typename T>
  void remember(const T& value) const;

  std::shared_ptr<detail::OptionNode> node_;
};

template <typename T>
T Options::as(const Range& range) const {
  if constexpr (std::same_as<T, bool>) {
    return as_bool();
  } else if constexpr (std::integral<T>) {
    Range fitting = range;
    fitting.low = std::max<double>(range.low, std::numeric_limits<T>::min());
    fitting.high = std::min<double>(
        range.high, static_cast<double>(std::numeric_limits<T>::max()));
    return static_cast<T>(as_integer(fitting));
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(as_number(range));
  } else if constexpr (std::same_as<T, std::string>) {
    return as_string();
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    return as_path();
  } else if constexpr (std::same_as<T, at::Tensor>) {
    return as_tensor();
  } else {
    if (type() != Type::kList) {
      fail_expecting("a list");
    }
    T values;
    for (const Options& item : items()) {
      values.push_back(item.as<typename T::value_type>(range));
    }
    return values;
  }
}

template <typename T>
T Options::get(std::string_view key, const T& fallback,
               const Range& range) const {
  const Options value = (*this)[key];
  if (value.type() != Type::kAbsent) {
    return value.as<T>(range);
  }
  value.remember(fallback);
  return fallback;
}

template <typename T>
void Options::remember(const T& value) const {
  if constexpr (std::same_as<T, bool> || std::same_as<T, std::string>) {
    remember_default(value);
  } else if constexpr (std::integral<T>) {
    remember_default(static_cast<int64_t>(value));
  } else if constexpr (std::floating_point<T>) {
    remember_default(static_cast<double>(value));
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    if (!value.empty()) {
      remember_default(std::filesystem::absolute(value).string());
    }
  } else if constexpr (!std::same_as<T, at::Tensor>) {
    size_t index = 0;
    for (const auto& item : value) {
      default_item(index++).remember(item);
    }
  }
}

}  // namespace levin
