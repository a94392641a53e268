#include <ATen/ops/_neg_view.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/raw_array.h>
#include <levin/io/sparse_parts.h>
#include <levin/io/torch_archive.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

constexpr std::string_view kRebuildFromType =
    "torch._tensor._rebuild_from_type_v2";

/// The older types are named by the class of their storage.
std::optional<at::ScalarType> pickled_type(const PyValue& global) {
  static const std::map<std::string_view, at::ScalarType> types = {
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
      {"torch.ComplexDoubleStorage", at::kComplexDouble},
      {"torch.complex32", at::kComplexHalf},
      {"torch.float8_e4m3fn", at::kFloat8_e4m3fn},
      {"torch.float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
      {"torch.float8_e5m2", at::kFloat8_e5m2},
      {"torch.float8_e5m2fnuz", at::kFloat8_e5m2fnuz},
      {"torch.float8_e8m0fnu", at::kFloat8_e8m0fnu},
      {"torch.uint16", at::kUInt16},
      {"torch.uint32", at::kUInt32},
      {"torch.uint64", at::kUInt64}};
  const auto found = types.find(global.text);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

at::Layout pickled_layout(const PyValue& call) {
  static const std::map<std::string_view, at::Layout> layouts = {
      {"torch.sparse_coo", at::kSparse},
      {"torch.sparse_csr", at::kSparseCsr},
      {"torch.sparse_csc", at::kSparseCsc},
      {"torch.sparse_bsr", at::kSparseBsr},
      {"torch.sparse_bsc", at::kSparseBsc}};
  const std::string& name = call.arguments().item(0).text;
  const auto found = layouts.find(name);
  if (found == layouts.end()) {
    throw Error(
        fmt::format("a tensor has the unknown layout \"{}\"", abridged(name)));
  }
  return found->second;
}

std::vector<int64_t> pickled_sizes(const PyValue& value) {
  constexpr size_t kMostDimensions = 64;
  const PyValue& tuple =
      value.function() == "torch.Size" ? value.arguments().item(0) : value;
  if (tuple.items.size() > kMostDimensions) {
    throw Error(fmt::format("a tensor has {} dimensions", tuple.items.size()));
  }

  std::vector<int64_t> sizes;
  sizes.reserve(tuple.items.size());
  for (const PyValue* size : tuple.items) {
    sizes.push_back(size->as_integer());
  }
  return sizes;
}

/// PyTorch negates and conjugates lazily, and saves the unchanged numbers with
/// a flag for each operation that is still due.
at::Tensor with_pickled_flags(at::Tensor tensor, const PyValue& flags) {
  for (const auto& [name, is_set] : flags.entries) {
    if (is_set->as_integer() == 0) {
      continue;
    }
    if (name->text == "conj") {
      tensor = tensor.conj();
    } else if (name->text == "neg") {
      tensor = at::_neg_view(tensor);
    } else {
      throw Error(fmt::format("a tensor has the unknown flag \"{}\"",
                              abridged(name->text)));
    }
  }
  return tensor;
}

}  // namespace

bool is_pickled_tensor(const PyValue& value) {
  return value.function().starts_with("torch._utils._rebuild_") ||
         value.function() == kRebuildFromType;
}

TorchArchive::TorchArchive(const std::filesystem::path& path)
    : zip_(path.string()), bytes_left_(std::filesystem::file_size(path)) {
  is_big_endian_ = has_record("byteorder") && text("byteorder") == "big";
}

std::string TorchArchive::text(const std::string& name) {
  return bytes_of(record(name));
}

at::Tensor TorchArchive::tensor(const PyValue& value) {
  const PyValue* inner = &value;
  if (value.function() == "torch._utils._rebuild_parameter" ||
      value.function() == "torch._utils._rebuild_parameter_with_state") {
    inner = &value.arguments().item(0);
  }

  // A subclass, or a tensor with attributes such as an nn.Buffer, wraps the
  // call that rebuilds the plain tensor.
  PyValue unwrapped{.kind = PyValue::Kind::kCall};
  if (inner->function() == kRebuildFromType) {
    const PyValue& arguments = inner->arguments();
    unwrapped.items = {&arguments.item(0), &arguments.item(2)};
    inner = &unwrapped;
  }

  return inner->function() == "torch._utils._rebuild_sparse_tensor"
             ? sparse_tensor(inner->arguments())
             : dense_tensor(*inner);
}

/// PyTorch compresses only TorchScript's code, so all records together must fit
/// in the file.
at::Tensor TorchArchive::record(const std::string& name) {
  if (!has_record(name)) {
    throw Error(fmt::format("it has no record \"{}\"", abridged(name)));
  }
  const size_t size = zip_.getRecordSize(name);
  const size_t least_stored =
      name.starts_with("code/") ? size / kBestCompression : size;
  if (least_stored > bytes_left_) {
    throw Error(fmt::format(
        "its \"{}\" promises {} bytes, which is more than the file holds",
        abridged(name), size));
  }
  bytes_left_ -= least_stored;

  auto bytes = at::empty({static_cast<int64_t>(size)}, at::kByte);
  if (size > 0) {
    zip_.getRecord(name, bytes.data_ptr(), size);
  }
  return bytes;
}

at::Tensor TorchArchive::storage(const std::string& key, at::ScalarType type) {
  at::Tensor& bytes = storages_[key];
  const bool is_new = !bytes.defined();
  if (is_new) {
    bytes = record("data/" + key);
  }

  auto elements = at::empty({0}, type).set_(bytes.storage());
  if (is_new && is_big_endian_) {
    swap_byte_order(elements);
  }
  if (is_new && type == at::kBool) {
    bytes.clamp_max_(1);  // Any other byte in a bool is undefined behaviour.
  }
  return elements;
}

/// The arguments are the storage, the offset, the sizes, the strides,
/// requires_grad and the hooks. Version 3 adds the type. The flags come last,
/// if there are any.
at::Tensor TorchArchive::dense_tensor(const PyValue& call) {
  const bool has_type = call.function() == "torch._utils._rebuild_tensor_v3";
  if (!has_type && call.function() != "torch._utils._rebuild_tensor_v2") {
    return {};
  }

  // A storage's ID is the tuple ("storage", class, key, device, length).
  const PyValue& arguments = call.arguments();
  const PyValue& id = arguments.item(0).item(0);
  const auto type = pickled_type(has_type ? arguments.item(6) : id.item(1));
  if (!type) {
    return {};
  }

  // as_strided checks that the view lies inside the storage.
  const at::Tensor view = storage(id.item(2).text, *type)
                              .as_strided(pickled_sizes(arguments.item(2)),
                                          pickled_sizes(arguments.item(3)),
                                          arguments.item(1).as_integer());
  const size_t flags = has_type ? 7 : 6;
  return flags < arguments.items.size()
             ? with_pickled_flags(view, arguments.item(flags))
             : view;
}

/// The arguments are the layout and a tuple. That holds the indices, of which a
/// compressed layout has two tensors, then the values and the sizes.
at::Tensor TorchArchive::sparse_tensor(const PyValue& arguments) {
  const at::Layout layout = pickled_layout(arguments.item(0));
  const PyValue& data = arguments.item(1);
  const size_t count = layout == at::kSparse ? 2 : 3;

  std::vector<at::Tensor> parts;
  for (size_t i = 0; i < count; ++i) {
    const at::Tensor part = dense_tensor(data.item(i));
    if (!part.defined()) {
      return {};
    }
    parts.push_back(part.contiguous());
  }
  const auto sizes = pickled_sizes(data.item(count));
  return checked_sparse_tensor(
      {.layout = layout,
       .size = sizes,
       .indices = parts[count - 2],
       .values = parts.back(),
       .compressed_indices = layout == at::kSparse ? at::Tensor() : parts[0]});
}

}  // namespace levin::detail
