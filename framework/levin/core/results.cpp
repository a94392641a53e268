#include <map>
#include <vector>

#include <levin/core/error.h>
#include <levin/core/results.h>
#include <levin/support/text.h>

namespace levin {

struct Results::Data {
  std::vector<Entry> entries;
  std::map<std::string, size_t, std::less<>> positions;
};

Results::Results() : data_(std::make_unique<Data>()) {}

Results::Results(const Results& other)
    : data_(std::make_unique<Data>(*other.data_)) {}

Results& Results::operator=(const Results& other) {
  if (this != &other) {
    *data_ = *other.data_;
  }
  return *this;
}

Results::~Results() = default;

double Results::at(std::string_view name) const {
  if (const auto value = find(name)) {
    return *value;
  }
  detail::Names names;
  for (const auto& entry : *this) {
    names.push_back(entry.first);
  }
  throw Error("there is " + detail::no_such("logged value", name, names));
}

std::optional<double> Results::find(std::string_view name) const {
  const auto found = data_->positions.find(name);
  if (found == data_->positions.end()) {
    return std::nullopt;
  }
  return data_->entries[found->second].second;
}

bool Results::contains(std::string_view name) const {
  return find(name).has_value();
}

void Results::set(std::string_view name, double value) {
  const auto [position, is_new] =
      data_->positions.emplace(name, data_->entries.size());
  if (is_new) {
    data_->entries.emplace_back(name, value);
  } else {
    data_->entries[position->second].second = value;
  }
}

void Results::update(const Results& later) {
  for (const auto& [name, value] : later) {
    set(name, value);
  }
}

const Results::Entry* Results::begin() const {
  return data_->entries.data();
}

const Results::Entry* Results::end() const {
  return begin() + data_->entries.size();
}

bool Results::empty() const {
  return data_->entries.empty();
}

}  // namespace levin
