// torch.save writes a zip file with a pickle in it. LibTorch's own unpickler
// cannot read the OrderedDict that state_dict() returns, so this reads the few
// instructions that a state dict uses. It calls nothing that the file names.
#include <cstring>
#include <map>
#include <memory>

#include <ATen/ops/from_blob.h>
#include <caffe2/serialize/inline_container.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/torch_save.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

/// Any Python value. `items` holds indices into the unpickler's list of values,
/// so cycles and deep nesting need no special handling.
struct PyValue {
  int64_t integer = 0;
  std::string text{};           // a string, or the name of a global
  std::vector<size_t> items{};  // a dict has keys and values in turn
  at::Tensor tensor{};
};

at::ScalarType storage_type(const std::string& name) {
  static const std::map<std::string, at::ScalarType> types = {
      {"torch.DoubleStorage", at::kDouble},
      {"torch.FloatStorage", at::kFloat},
      {"torch.HalfStorage", at::kHalf},
      {"torch.BFloat16Storage", at::kBFloat16},
      {"torch.LongStorage", at::kLong},
      {"torch.IntStorage", at::kInt},
      {"torch.ShortStorage", at::kShort},
      {"torch.CharStorage", at::kChar},
      {"torch.ByteStorage", at::kByte},
      {"torch.BoolStorage", at::kBool},
      {"torch.ComplexFloatStorage", at::kComplexFloat},
      {"torch.ComplexDoubleStorage", at::kComplexDouble}};
  const auto found = types.find(name);
  if (found == types.end()) {
    throw Error(fmt::format("it holds a {:.80}", name));
  }
  return found->second;
}

class Unpickler {
 public:
  explicit Unpickler(const fs::path& path)
      : archive_(path.string()), bytes_left_(fs::file_size(path)) {
    const auto [data, size] = record("data.pkl");
    pickle_.assign(static_cast<const char*>(data.get()), size);
  }

  StateDict state_dict() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      execute(static_cast<unsigned char>(code));
    }

    std::vector<size_t> items = values_[pop(1)[0]].items;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (values_[items[i]].text == "state_dict") {
        items = values_[items[i + 1]].items;
        break;
      }
    }

    StateDict tensors;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const std::string& name = values_[items[i]].text;
      if (!values_[items[i + 1]].tensor.defined()) {
        throw Error(fmt::format("its \"{:.80}\" is not a tensor", name));
      }
      tensors.set(name, values_[items[i + 1]].tensor);
    }
    if (tensors.empty()) {
      throw Error("it holds no dict of tensors");
    }
    return tensors;
  }

 private:
  /// torch.save does not compress, so all records together fit in the file.
  std::tuple<at::DataPtr, size_t> record(const std::string& name) {
    const size_t size = archive_.getRecordSize(name);
    if (size > bytes_left_) {
      throw Error(fmt::format(
          "its \"{:.80}\" promises {} bytes, which is more than the file holds",
          name, size));
    }
    bytes_left_ -= size;
    return archive_.getRecord(name);
  }

  /// The instructions of pickle's protocol 2, under pickletools' names.
  void execute(unsigned char code) {
    // NOLINTBEGIN(bugprone-branch-clone): it overlooks what `code` changes
    switch (code) {
      case 0x80:  // PROTO
        take(1);
        return;
      case '(':  // MARK
        marks_.push_back(stack_.size());
        return;
      case 'N':   // NONE
      case 0x88:  // NEWTRUE
      case 0x89:  // NEWFALSE
      case ')':   // EMPTY_TUPLE
      case ']':   // EMPTY_LIST
      case '}':   // EMPTY_DICT
        return push({});
      case 'K':  // BININT1
        return push({.integer = number(1)});
      case 'M':  // BININT2
        return push({.integer = number(2)});
      case 'J':  // BININT
        return push({.integer = static_cast<int32_t>(number(4))});
      case 0x8a:  // LONG1
        return push({.integer = number(number(1))});
      case 'G':  // BINFLOAT
        return push({.integer = number(8)});
      case 'X':  // BINUNICODE
        return push({.text = std::string(take(number(4)))});
      case 'c': {  // GLOBAL
        const auto module = line();
        return push({.text = fmt::format("{}.{}", module, line())});
      }
      case 'q':  // BINPUT
      case 'r':  // LONG_BINPUT
        memo_[number(code == 'q' ? 1 : 4)] = stack_.at(stack_.size() - 1);
        return;
      case 'h':  // BINGET
      case 'j':  // LONG_BINGET
        return stack_.push_back(memo_.at(number(code == 'h' ? 1 : 4)));
      case 0x85:  // TUPLE1
      case 0x86:  // TUPLE2
      case 0x87:  // TUPLE3
        return push({.items = pop(code - 0x84)});
      case 't':  // TUPLE
        return push({.items = pop_to_mark()});
      case 'a':  // APPEND
      case 's':  // SETITEM
        return extend_top(pop(code == 'a' ? 1 : 2));
      case 'e':  // APPENDS
      case 'u':  // SETITEMS
        return extend_top(pop_to_mark());
      case 'b':  // BUILD: an object's attributes, which weights do not need
        pop(1);
        return;
      case 'Q':  // BINPERSID
        return push({.tensor = storage(pop(1)[0])});
      case 'R':   // REDUCE
      case 0x81:  // NEWOBJ
        return push({.tensor = tensor_from_call(pop(2))});
      default:
        throw Error(fmt::format("its pickle uses the instruction {:#x}", code));
    }
    // NOLINTEND(bugprone-branch-clone)
  }

  /// Loads the storage that a persistent ID refers to. The ID is the tuple
  /// ("storage", type, key, device, length).
  at::Tensor storage(size_t id) {
    const std::string& key = item(id, 2).text;
    at::Tensor& tensor = storages_[key];
    if (!tensor.defined()) {
      const auto type = storage_type(item(id, 1).text);
      const auto [data, size] = record("data/" + key);
      const auto length = static_cast<int64_t>(size / c10::elementSize(type));
      tensor = at::from_blob(data.get(), {length}, type).clone();
    }
    return tensor;
  }

  /// Emulates the calls that rebuild a tensor or a parameter. Any other call
  /// gives an empty value, which is all that an OrderedDict needs.
  at::Tensor tensor_from_call(const std::vector<size_t>& call) const {
    const std::string& function = values_[call[0]].text;
    if (function == "torch._utils._rebuild_parameter") {
      return item(call[1], 0).tensor;
    }
    if (function != "torch._utils._rebuild_tensor_v2") {
      return {};
    }

    const auto integers = [&](size_t position) {
      constexpr size_t kMostDimensions = 64;
      const auto& ids = item(call[1], position).items;
      if (ids.size() > kMostDimensions) {
        throw Error(fmt::format("a tensor has {} dimensions", ids.size()));
      }
      std::vector<int64_t> numbers;
      numbers.reserve(ids.size());
      for (const size_t id : ids) {
        numbers.push_back(values_[id].integer);
      }
      return numbers;
    };
    // as_strided checks that the view lies inside the storage.
    return item(call[1], 0)
        .tensor.as_strided(integers(2), integers(3), item(call[1], 1).integer);
  }

  const PyValue& item(size_t tuple, size_t position) const {
    return values_[values_[tuple].items.at(position)];
  }

  std::string_view take(size_t count) {
    if (count > pickle_.size() - position_) {
      throw Error("its pickle is truncated");
    }
    position_ += count;
    return std::string_view(pickle_).substr(position_ - count, count);
  }

  std::string_view line() {
    const auto text = take(pickle_.find('\n', position_) - position_);
    take(1);
    return text;
  }

  int64_t number(size_t width) {
    int64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  void push(PyValue value) {
    stack_.push_back(values_.size());
    values_.push_back(std::move(value));
  }

  std::vector<size_t> pop(size_t count) {
    if (count > stack_.size()) {
      throw Error("its pickle is damaged");
    }
    std::vector<size_t> top(stack_.end() - static_cast<int64_t>(count),
                            stack_.end());
    stack_.resize(stack_.size() - count);
    return top;
  }

  std::vector<size_t> pop_to_mark() {
    const size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extend_top(const std::vector<size_t>& more) {
    auto& items = values_[stack_.at(stack_.size() - 1)].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  caffe2::serialize::PyTorchStreamReader archive_;
  uint64_t bytes_left_;
  std::string pickle_;
  size_t position_ = 0;
  std::vector<PyValue> values_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, size_t> memo_;
  std::map<std::string, at::Tensor> storages_;
};

}  // namespace

bool is_torch_save(const fs::path& path) {
  std::string start(8, '\0');
  File(path, File::Mode::kRead).read_some(start.data(), start.size());
  if (start == "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46") {
    throw Error(fmt::format(
        "{}: has the format of PyTorch before 1.6. Load it in Python, and save "
        "it again",
        path.string()));
  }
  return start.starts_with("PK\x03\x04");
}

StateDict read_torch_save(const fs::path& path) {
  try {
    return Unpickler(path).state_dict();
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "{}: cannot be read as a state dict: {}. Expected the result of "
        "torch.save(model.state_dict(), path)",
        path.string(), message_of(error)));
  }
}

}  // namespace levin::detail
