// Python's pickle format, protocols 2 to 5, read as plain data. A call is only
// recorded, so nothing that the file names is ever run.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace levin::detail {

/// A Python value. It does not own the values that it points to, so cycles and
/// deep nesting need no special handling.
struct PyValue {
  enum class Kind : uint8_t {
    kOther,    // None, a float, bytes, or an integer of more than 64 bits
    kInteger,  // also a bool
    kString,
    kGlobal,    // a class or a function, with its full name in `text`
    kSequence,  // a tuple, a list or a set
    kDict,      // also an object that was given keys, such as an OrderedDict
    kCall,      // `items` holds the function and the tuple of its arguments
    kPersistentId,
  };

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string text{};
  std::vector<const PyValue*> items{};
  std::vector<std::pair<const PyValue*, const PyValue*>> entries{};

  /// These throw if the value has no such item, or is no integer.
  const PyValue& item(size_t position) const;
  int64_t as_integer() const;

  /// The value under a string key, or null.
  const PyValue* find(std::string_view key) const;

  /// The name of the function or class that made this value, or nothing.
  std::string_view function() const;
  const PyValue& arguments() const { return item(1); }
};

/// Owns the values of one pickle.
class Pickle {
 public:
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PyValue& root() const { return *root_; }

 private:
  std::deque<PyValue> values_;
  const PyValue* root_;
};

}  // namespace levin::detail
