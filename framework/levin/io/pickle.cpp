// LibTorch's own unpickler cannot read the OrderedDict that state_dict()
// returns, nor any protocol after 2.
#include <map>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/pickle.h>

namespace levin::detail {
namespace {

[[noreturn]] void fail_damaged_pickle() {
  throw Error("its pickle is damaged");
}

/// Pickle's stack machine. The comments give the instructions the names that
/// they have in Python's pickletools.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::deque<PyValue>& values)
      : rest_(bytes), values_(values) {}

  const PyValue* run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      execute(static_cast<unsigned char>(code));
    }
    return &top();
  }

 private:
  using Kind = PyValue::Kind;
  using Items = std::vector<const PyValue*>;

  // NOLINTBEGIN(bugprone-branch-clone): it overlooks what `code` changes
  void execute(unsigned char code) {
    switch (code) {
      case 0x80:  // PROTO
        return skip(1);
      case 0x95:  // FRAME
        return skip(8);
      case '(':  // MARK
        return marks_.push_back(stack_.size());
      case '0':  // POP
      case 'b':  // BUILD: an object's attributes, which weights do not need
        pop(1);
        return;
      case '1':  // POP_MARK
        pop_to_mark();
        return;
      case 'q':  // BINPUT
        return remember(number(1));
      case 'r':  // LONG_BINPUT
        return remember(number(4));
      case 0x94:  // MEMOIZE
        return remember(memo_.size());
      case 'h':  // BINGET
        return recall(number(1));
      case 'j':  // LONG_BINGET
        return recall(number(4));
      case 'a':  // APPEND
        return append(pop(1));
      case 'e':   // APPENDS
      case 0x90:  // ADDITEMS
        return append(pop_to_mark());
      case 's':  // SETITEM
        return set_entries(pop(2));
      case 'u':  // SETITEMS
        return set_entries(pop_to_mark());
      default:
        values_.push_back(make_value(code));
        stack_.push_back(&values_.back());
    }
  }

  PyValue make_value(unsigned char code) {
    switch (code) {
      case 'N':  // NONE
        return {};
      case 0x88:  // NEWTRUE
        return integer(1);
      case 0x89:  // NEWFALSE
        return integer(0);
      case 'K':  // BININT1
        return integer(static_cast<int64_t>(number(1)));
      case 'M':  // BININT2
        return integer(static_cast<int64_t>(number(2)));
      case 'J':  // BININT
        return signed_integer(4);
      case 0x8a:  // LONG1
        return signed_integer(number(1));
      case 0x8b:  // LONG4
        return signed_integer(number(4));
      case 'G':  // BINFLOAT
        return opaque(8);
      case 'C':  // SHORT_BINBYTES
        return opaque(number(1));
      case 'B':  // BINBYTES
        return opaque(number(4));
      case 0x8e:  // BINBYTES8
      case 0x96:  // BYTEARRAY8
        return opaque(number(8));
      case 0x8c:  // SHORT_BINUNICODE
        return string(number(1));
      case 'X':  // BINUNICODE
        return string(number(4));
      case 0x8d:  // BINUNICODE8
        return string(number(8));
      case 'c': {  // GLOBAL
        const auto module = line();
        return global(module, line());
      }
      case 0x93: {  // STACK_GLOBAL
        const Items names = pop(2);
        return global(names[0]->text, names[1]->text);
      }
      case ')':   // EMPTY_TUPLE
      case ']':   // EMPTY_LIST
      case 0x8f:  // EMPTY_SET
        return {.kind = Kind::kSequence};
      case 0x85:  // TUPLE1
      case 0x86:  // TUPLE2
      case 0x87:  // TUPLE3
        return {.kind = Kind::kSequence, .items = pop(code - 0x84)};
      case 't':   // TUPLE
      case 0x91:  // FROZENSET
        return {.kind = Kind::kSequence, .items = pop_to_mark()};
      case '}':  // EMPTY_DICT
        return {.kind = Kind::kDict};
      case 'Q':  // BINPERSID
        return {.kind = Kind::kPersistentId, .items = pop(1)};
      case 'R':   // REDUCE
      case 0x81:  // NEWOBJ
        return {.kind = Kind::kCall, .items = pop(2)};
      case 0x92:  // NEWOBJ_EX
        return {.kind = Kind::kCall, .items = pop(3)};
      default:
        throw Error(fmt::format(
            "its pickle uses the instruction {:#x}, expected one of the "
            "protocols 2 to 5",
            code));
    }
  }
  // NOLINTEND(bugprone-branch-clone)

  static PyValue integer(int64_t value) {
    return {.kind = Kind::kInteger, .integer = value};
  }

  PyValue signed_integer(size_t width) {
    if (width > sizeof(int64_t)) {
      return opaque(width);
    }
    const auto bytes = take(width);
    const bool is_negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    int64_t value = is_negative ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&value), width);
    return integer(value);
  }

  PyValue opaque(size_t size) {
    skip(size);
    return {};
  }

  PyValue string(size_t size) {
    return {.kind = Kind::kString, .text = std::string(take(size))};
  }

  /// The name is cut short, since a file can use one long string many times.
  static PyValue global(std::string_view module, std::string_view name) {
    constexpr size_t kLongestName = 100;
    return {.kind = Kind::kGlobal,
            .text = fmt::format("{}.{}", module.substr(0, kLongestName),
                                name.substr(0, kLongestName))};
  }

  std::string_view take(size_t count) {
    if (count > rest_.size()) {
      throw Error("its pickle is truncated");
    }
    const auto bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  void skip(size_t count) { take(count); }

  std::string_view line() {
    const auto text = take(rest_.find('\n'));
    skip(1);
    return text;
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  PyValue& top() {
    if (stack_.empty()) {
      fail_damaged_pickle();
    }
    return *stack_.back();
  }

  Items pop(size_t count) {
    if (count > stack_.size()) {
      fail_damaged_pickle();
    }
    Items items(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) {
      fail_damaged_pickle();
    }
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void remember(uint64_t index) { memo_[index] = &top(); }

  void recall(uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) {
      fail_damaged_pickle();
    }
    stack_.push_back(found->second);
  }

  void append(const Items& more) {
    Items& items = top().items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void set_entries(const Items& keys_and_values) {
    PyValue& dict = top();
    dict.kind = Kind::kDict;
    for (size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
      dict.entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
    }
  }

  std::string_view rest_;
  std::deque<PyValue>& values_;
  std::vector<PyValue*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PyValue*> memo_;
};

}  // namespace

const PyValue& PyValue::item(size_t position) const {
  if (position >= items.size()) {
    fail_damaged_pickle();
  }
  return *items[position];
}

int64_t PyValue::as_integer() const {
  if (kind != Kind::kInteger) {
    fail_damaged_pickle();
  }
  return integer;
}

const PyValue* PyValue::find(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    if (name->kind == Kind::kString && name->text == key) {
      return value;
    }
  }
  return nullptr;
}

std::string_view PyValue::function() const {
  return kind == Kind::kCall ? item(0).text : std::string_view();
}

Pickle::Pickle(std::string_view bytes)
    : root_(Unpickler(bytes, values_).run()) {}

}  // namespace levin::detail
