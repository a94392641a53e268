#include <algorithm>
#include <map>
#include <optional>

#include <fmt/format.h>

#include <levin/core/batch.h>
#include <levin/core/error.h>
#include <levin/core/extent_reads.h>
#include <levin/core/tensors.h>
#include <levin/support/text.h>

namespace levin {
namespace {

thread_local int64_t extents_given = 0;

}  // namespace

int64_t detail::extent_reads() {
  return extents_given;
}

detail::UncountedExtentReads::~UncountedExtentReads() {
  extents_given = before_;
}

struct Batch::Data {
  c10::SmallVector<Field, 4> fields;
  std::optional<int64_t> size;
  std::vector<std::pair<std::string, Extent>> extents;

  /// A linear search is fastest for the few fields of a typical batch. A batch
  /// read from a file may have a million, so the fields after the first
  /// kScanned are indexed in a map.
  static constexpr size_t kScanned = 32;
  std::map<std::string, size_t, std::less<>> later_positions;

  at::Tensor* find(std::string_view name) {
    for (size_t i = 0; i < std::min(fields.size(), kScanned); ++i) {
      if (fields[i].first == name) {
        return &fields[i].second;
      }
    }
    const auto found = later_positions.find(name);
    return found == later_positions.end() ? nullptr
                                          : &fields[found->second].second;
  }

  void append(std::string_view name, at::Tensor tensor) {
    if (fields.size() >= kScanned) {
      later_positions.emplace(name, fields.size());
    }
    fields.emplace_back(std::string(name), std::move(tensor));
  }

  const Extent* find_extent(std::string_view name) const {
    const auto found = std::ranges::find_if(
        extents, [&](const auto& entry) { return entry.first == name; });
    return found == extents.end() ? nullptr : &found->second;
  }

  void forget_extent(std::string_view name) {
    std::erase_if(extents,
                  [&](const auto& entry) { return entry.first == name; });
  }
};

Batch::Batch() = default;

Batch::Batch(std::initializer_list<Field> fields) {
  for (const auto& [name, tensor] : fields) {
    if (contains(name)) {
      throw Error(fmt::format("the batch has two fields named \"{}\"", name));
    }
    set(name, tensor);
  }
}

Batch::Batch(const Batch& other)
    : data_(other.data_ ? std::make_unique<Data>(*other.data_) : nullptr) {}

Batch::Batch(Batch&& other) noexcept = default;

Batch& Batch::operator=(const Batch& other) {
  if (this != &other) {
    *this = Batch(other);
  }
  return *this;
}

Batch& Batch::operator=(Batch&& other) noexcept = default;

Batch::~Batch() = default;

Batch::Data& Batch::data() {
  if (!data_) {
    data_ = std::make_unique<Data>();
  }
  return *data_;
}

const at::Tensor& Batch::operator[](std::string_view name) const {
  if (const at::Tensor* field = data_ ? data_->find(name) : nullptr) {
    return *field;
  }

  detail::Names names;
  for (const auto& field : fields()) {
    names.push_back(field.first);
  }
  throw Error("the batch has " + detail::no_such("field", name, names));
}

bool Batch::contains(std::string_view name) const {
  return data_ && data_->find(name) != nullptr;
}

std::span<const Batch::Field> Batch::fields() const {
  if (!data_) {
    return {};
  }
  return {data_->fields.data(), data_->fields.size()};
}

void Batch::set(std::string_view name, at::Tensor tensor) {
  if (!tensor.defined()) {
    throw Error(
        fmt::format("the batch field \"{}\" is an undefined tensor", name));
  }
  at::Tensor* field = data().find(name);
  if (field == nullptr) {
    data_->append(name, std::move(tensor));
    return;
  }

  if (const Extent* own = data_->find_extent(name);
      own != nullptr &&
      (own->dimension >= tensor.dim() ||
       tensor.size(own->dimension) != field->size(own->dimension))) {
    data_->forget_extent(name);
  }
  *field = std::move(tensor);
}

int64_t Batch::size() const {
  if (data_ && data_->size) {
    return *data_->size;
  }
  if (fields().empty()) {
    return 0;
  }
  const at::Tensor& first = fields().front().second;
  return first.dim() == 0 ? 1 : first.size(0);
}

void Batch::set_size(int64_t samples) {
  if (samples < 0) {
    throw Error(fmt::format("a batch cannot have {} samples", samples));
  }
  data().size = samples;
}

const Extent* Batch::extent(std::string_view name) const {
  const Extent* found = data_ ? data_->find_extent(name) : nullptr;
  if (found != nullptr) {
    ++extents_given;
  }
  return found;
}

void Batch::set_extent(std::string_view name, Extent extent) {
  const at::Tensor& field = (*this)[name];
  if (extent.dimension < 0 || extent.dimension >= field.dim() ||
      extent.real < 0 || extent.real > field.size(extent.dimension)) {
    throw Error(fmt::format(
        "the batch field \"{}\" is {}, so it cannot have {} real entries "
        "along dimension {}",
        name, detail::describe(field), extent.real, extent.dimension));
  }
  data_->forget_extent(name);
  data_->extents.emplace_back(name, std::move(extent));
}

}  // namespace levin
