#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include <ATen/EmptyTensor.h>
#include <c10/util/safe_numerics.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/readers.h>
#include <levin/io/json.h>
#include <levin/io/raw_array.h>
#include <levin/io/safetensors.h>
#include <levin/io/stored_array.h>
#include <levin/support/deferred_tensor.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit
constexpr std::string_view kNoChecksumYet = "00000000";

struct StoredType {
  std::string_view name;
  at::ScalarType type;
};

constexpr std::array<StoredType, 16> kStoredTypes = {{
    {"F64", at::kDouble},
    {"F32", at::kFloat},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"F8_E4M3", at::kFloat8_e4m3fn},
    {"F8_E5M2", at::kFloat8_e5m2},
    {"C64", at::kComplexFloat},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"I16", at::kShort},
    {"I8", at::kChar},
    {"U64", at::kUInt64},
    {"U32", at::kUInt32},
    {"U16", at::kUInt16},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
}};

using Sink = std::function<void(std::string_view)>;

/// Bytes to read from, in a file or in memory.
struct Source {
  std::string name;
  uint64_t size;
  std::function<void(uint64_t offset, void* into, size_t count)> read;

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(
        fmt::format("{}: is not a sound safetensors file: {}", name, problem));
  }
};

struct Slot {
  std::string name;
  at::ScalarType type;
  std::vector<int64_t> shape;
  uint64_t begin;
  uint64_t end;
};

struct Header {
  std::string bytes;  // with the length in front
  Metadata metadata;
  std::vector<Slot> slots;
};

uint32_t extend_crc(uint32_t crc, std::string_view bytes) {
  if (bytes.empty()) {
    return crc;  // zlib would take a null pointer as a request to start over
  }
  return static_cast<uint32_t>(::crc32_z(
      crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::string_view memory_of(const at::Tensor& dense) {
  return {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()};
}

size_t checksum_position(std::string_view header) {
  const auto key = fmt::format("\"{}\":\"", kChecksumKey);
  const size_t at = header.find(key);
  return at == std::string::npos ? at : at + key.size();
}

/// Widest elements first, so that every tensor is aligned in the file.
Names storage_order(const StateDict& tensors) {
  Names names = tensors.names();
  std::ranges::stable_sort(names, std::greater(), [&](const auto& name) {
    return tensors.tensor(name).element_size();
  });
  return names;
}

std::string make_header(const TensorFile& contents, const Names& order) {
  Json header = {{"__metadata__", contents.metadata}};
  uint64_t offset = 0;
  for (const auto& name : order) {
    const at::Tensor& tensor = contents.tensors.tensor(name);
    const auto* stored = std::ranges::find(kStoredTypes, tensor.scalar_type(),
                                           &StoredType::type);
    if (stored == kStoredTypes.end()) {
      throw Error(fmt::format("cannot save \"{}\": safetensors cannot hold {}",
                              name, describe(tensor)));
    }
    const auto size =
        static_cast<uint64_t>(tensor.numel() * tensor.element_size());
    append_member(header, name,
                  {{"dtype", stored->name},
                   {"shape", tensor.sizes().vec()},
                   {"data_offsets", {offset, offset + size}}});
    offset += size;
  }

  std::string json;
  try {
    json = header.dump();
  } catch (const Json::type_error&) {
    throw Error("cannot save: a name or a path is not valid UTF-8");
  }
  json.resize((json.size() + 7) / 8 * 8, ' ');

  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{json.size()});
  return std::string(length.begin(), length.end()) + json;
}

at::Tensor as_stored(const at::Tensor& tensor) {
  return with_values(tensor)
      .to_dense()
      .cpu()
      .resolve_conj()
      .resolve_neg()
      .contiguous();
}

/// A tensor that is strided, deferred or on a device is copied, but only one at
/// a time.
void write_tensors(const StateDict& tensors, const Names& order,
                   const Sink& sink) {
  for (const auto& name : order) {
    sink(memory_of(as_stored(tensors.tensor(name))));
  }
}

/// The checksum of a whole file. Its bytes also go to `sink`, if there is one.
std::string file_checksum(std::string_view header, const StateDict& tensors,
                          const Names& order, const Sink& sink = nullptr) {
  uint32_t crc = 0;
  const Sink add = [&](std::string_view bytes) {
    crc = extend_crc(crc, bytes);
    if (sink) {
      sink(bytes);
    }
  };
  add(header);
  write_tensors(tensors, order, add);
  return fmt::format("{:08x}", crc);
}

Slot parse_slot(const Source& source, const std::string& name,
                const nlohmann::json& entry) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* stored =
      std::ranges::find(kStoredTypes, type_name, &StoredType::name);
  if (stored == kStoredTypes.end()) {
    source.fail(fmt::format("\"{}\" has the unknown type \"{}\"",
                            abridged(name), abridged(type_name)));
  }

  const auto whole = [&](const nlohmann::json& value) {
    if (!value.is_number_unsigned() || value.get<int64_t>() < 0) {
      source.fail(fmt::format("\"{}\" has a size that is not a whole number",
                              abridged(name)));
    }
    return value.get<uint64_t>();
  };
  Slot slot{.name = name,
            .type = stored->type,
            .shape = {},
            .begin = whole(entry.at("data_offsets").at(0)),
            .end = whole(entry.at("data_offsets").at(1))};

  // Zero lengths count as one here, since strides must not overflow either.
  uint64_t extent = c10::elementSize(slot.type);
  bool overflows = false;
  for (const auto& length : entry.at("shape")) {
    slot.shape.push_back(static_cast<int64_t>(whole(length)));
    overflows |= c10::mul_overflows(
        extent, std::max<uint64_t>(whole(length), 1), &extent);
  }
  const uint64_t size = std::ranges::count(slot.shape, 0) > 0 ? 0 : extent;
  if (overflows || extent >> 63 != 0 || slot.end < slot.begin ||
      slot.end - slot.begin != size) {
    source.fail(fmt::format("the shape of \"{}\" does not fit its bytes",
                            abridged(name)));
  }
  return slot;
}

/// A sound header nests three deep. Each level costs the parser a hundred times
/// its byte.
bool nests_too_deep(std::string_view json) {
  constexpr int kDeepest = 16;
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < json.size() && depth <= kDeepest; ++i) {
    if (is_in_string && json[i] == '\\') {
      ++i;
    } else if (json[i] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += json[i] == '[' || json[i] == '{' ? 1 : 0;
      depth -= json[i] == ']' || json[i] == '}' ? 1 : 0;
    }
  }
  return depth > kDeepest;
}

enum class HeaderPart : uint8_t { kMetadata, kAll };

Header read_header(const Source& source, HeaderPart part) {
  uint64_t length = 0;
  if (source.size < sizeof(length)) {
    source.fail(fmt::format("it has only {} bytes", source.size));
  }
  source.read(0, &length, sizeof(length));
  if (length > std::min(source.size - sizeof(length), kLargestHeader)) {
    source.fail(
        fmt::format("it announces a header of {} bytes, but has {} in all (the "
                    "limit is {})",
                    length, source.size, kLargestHeader));
  }

  Header header;
  header.bytes.resize(sizeof(length) + length);
  source.read(0, header.bytes.data(), header.bytes.size());
  const auto text = std::string_view(header.bytes).substr(sizeof(length));
  if (nests_too_deep(text)) {
    source.fail("its header is nested too deep");
  }
  try {
    const auto json = nlohmann::json::parse(text);
    for (const auto& [name, entry] :
         json.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") {
        header.metadata = entry.is_null() ? Metadata() : entry.get<Metadata>();
      } else if (part == HeaderPart::kAll) {
        header.slots.push_back(parse_slot(source, name, entry));
      }
    }
  } catch (const nlohmann::json::exception& error) {
    source.fail(fmt::format("its header is damaged: {:.200}", error.what()));
  }
  return header;
}

/// Sorts the tensors into file order, and checks that they fill the file.
void check_slots(const Source& source, Header& header) {
  std::ranges::sort(header.slots, {}, [](const Slot& slot) {
    return std::pair(slot.begin, slot.end);
  });
  uint64_t end = 0;
  for (const auto& slot : header.slots) {
    if (slot.begin != end) {
      source.fail(fmt::format("\"{}\" starts at byte {}, expected {}",
                              abridged(slot.name), slot.begin, end));
    }
    end = slot.end;
  }
  if (end != source.size - header.bytes.size()) {
    source.fail(fmt::format("its header promises {} bytes of data, found {}",
                            end, source.size - header.bytes.size()));
  }
}

/// The same header as Levin's first release wrote it, with \u000a in place of
/// \n, and likewise for the other control characters.
std::string with_numeric_escapes(std::string_view header) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  const std::string_view text = trimmed(header.substr(sizeof(uint64_t)));

  std::string json;
  for (size_t i = 0; i < text.size(); ++i) {
    json += text[i];
    if (text[i] == '\\') {
      const size_t control = kLetters.find(text[++i]);
      json += control == std::string::npos
                  ? std::string(1, text[i])
                  : fmt::format("u{:04x}", int{kControls[control]});
    }
  }
  json.resize((json.size() + 7) / 8 * 8, ' ');

  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{json.size()});
  return std::string(length.begin(), length.end()) + json;
}

/// Handles a file whose bytes do not give the checksum that it records.
///
/// Another program that writes the file again keeps the metadata, but orders
/// the keys and the tensors in its own way. Levin's order follows from the
/// contents alone, so the bytes that Levin wrote can be made again and checked.
void check_rewritten(const Source& source, const Header& header,
                     TensorFile contents, EditedFile edited) {
  const std::string recorded =
      std::exchange(contents.metadata[kChecksumKey], kNoChecksumYet);
  const Names order = storage_order(contents.tensors);
  const std::string current = make_header(contents, order);
  const std::array own_headers = {current, with_numeric_escapes(current)};
  if (std::ranges::count(own_headers, header.bytes) > 0) {
    throw Error(fmt::format(
        "{}: is damaged: its contents do not give its checksum, {}. If it was "
        "edited on purpose, save it without the metadata \"{}\"",
        source.name, abridged(recorded), kChecksumKey));
  }

  for (const std::string& own_header : own_headers) {
    if (recorded == file_checksum(own_header, contents.tensors, order)) {
      return;
    }
  }

  const std::string problem = fmt::format(
      "{}: is damaged, or another program has edited it: its contents do not "
      "give its checksum, {}",
      source.name, abridged(recorded));
  if (edited == EditedFile::kRefuse) {
    throw Error(problem);
  }
  warn(problem + ". Its tensors are used as they are");
}

/// Extends a checksum by bytes that are not kept.
uint32_t extend_crc(uint32_t crc, const Source& source, uint64_t offset,
                    uint64_t count) {
  constexpr uint64_t kChunk = 1 << 20;
  std::string chunk;
  for (uint64_t done = 0; done < count; done += chunk.size()) {
    chunk.resize(std::min(kChunk, count - done));
    source.read(offset + done, chunk.data(), chunk.size());
    crc = extend_crc(crc, chunk);
  }
  return crc;
}

TensorFile read_all(const Source& source,
                    EditedFile edited = EditedFile::kRefuse,
                    const TensorFilter& is_wanted = nullptr) {
  Header header = read_header(source, HeaderPart::kAll);
  check_slots(source, header);
  TensorFile contents{.tensors = {}, .metadata = header.metadata};

  // The checksum was taken with zeros in its own place.
  const auto recorded = header.metadata.find(kChecksumKey);
  const bool has_checksum = recorded != header.metadata.end();
  if (const size_t at = checksum_position(header.bytes);
      has_checksum && at != std::string::npos) {
    header.bytes.replace(at, recorded->second.size(), kNoChecksumYet);
  }

  uint32_t crc = extend_crc(0, header.bytes);
  uint64_t offset =
      source.size - (header.slots.empty() ? 0 : header.slots.back().end);
  for (const auto& slot : header.slots) {
    if (const uint64_t bytes = slot.end - slot.begin;
        is_wanted && !is_wanted(slot.name, bytes)) {
      crc = has_checksum ? extend_crc(crc, source, offset, bytes) : crc;
      offset += bytes;
      contents.tensors.set(slot.name,
                           at::detail::empty_meta(slot.shape, slot.type));
      continue;
    }

    auto tensor = allocate_array(source.name, slot.shape, slot.type);
    source.read(offset, tensor.data_ptr(), tensor.nbytes());
    offset += tensor.nbytes();
    if (has_checksum) {
      crc = extend_crc(crc, memory_of(tensor));
    }
    contents.tensors.set(slot.name,
                         into_native_form(tensor, /*is_big_endian=*/false));
  }

  if (has_checksum && recorded->second != fmt::format("{:08x}", crc)) {
    if (is_wanted) {
      return read_all(source, edited);  // the other check needs every tensor
    }
    check_rewritten(source, header, contents, edited);
  }
  return contents;
}

Source source_of(const File& file, const fs::path& path) {
  return {.name = path.string(),
          .size = file.size(),
          .read = std::bind_front(&File::read_at, &file)};
}

}  // namespace

std::string checksum_of(const at::Tensor& tensor) {
  return fmt::format("{:08x}", extend_crc(0, memory_of(as_stored(tensor))));
}

bool fits_safetensors(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided &&
         std::ranges::count(kStoredTypes, tensor.scalar_type(),
                            &StoredType::type) > 0;
}

void write_safetensors(const fs::path& path, const TensorFile& contents) {
  stage_safetensors(path, contents)->commit();
}

std::unique_ptr<AtomicFile> stage_safetensors(const fs::path& path,
                                              const TensorFile& contents) {
  TensorFile stamped = contents;
  stamped.metadata[kChecksumKey] = kNoChecksumYet;
  const Names order = storage_order(stamped.tensors);
  std::string header = make_header(stamped, order);

  auto output = std::make_unique<AtomicFile>(path);
  const Sink to_file = std::bind_front(&File::write, &output->file());
  if (AtomicFile::is_stream(path)) {
    // There is no way back to the header, so the checksum is taken first.
    const std::string checksum = file_checksum(header, stamped.tensors, order);
    to_file(
        header.replace(checksum_position(header), checksum.size(), checksum));
    write_tensors(stamped.tensors, order, to_file);
  } else {
    output->file().write_at(
        checksum_position(header),
        file_checksum(header, stamped.tensors, order, to_file));
  }
  return output;
}

TensorFile read_safetensors(const fs::path& path, EditedFile edited,
                            const TensorFilter& is_wanted) {
  const File file(path, File::Mode::kRead);
  return read_all(source_of(file, path), edited, is_wanted);
}

Metadata read_safetensors_metadata(const fs::path& path) {
  const File file(path, File::Mode::kRead);
  return read_header(source_of(file, path), HeaderPart::kMetadata).metadata;
}

std::vector<StoredArray> stored_in_safetensors(const fs::path& path) {
  const File file(path, File::Mode::kRead);
  const Source source = source_of(file, path);
  Header header = read_header(source, HeaderPart::kAll);
  check_slots(source, header);

  std::vector<StoredArray> arrays;
  arrays.reserve(header.slots.size());
  for (const Slot& slot : header.slots) {
    arrays.push_back({.path = path,
                      .name = slot.name,
                      .offset = header.bytes.size() + slot.begin,
                      .shape = slot.shape,
                      .type = slot.type});
  }
  std::ranges::sort(arrays, {}, &StoredArray::name);
  return arrays;
}

std::string to_safetensors_bytes(const StateDict& tensors) {
  const Names order = storage_order(tensors);
  std::string packed = make_header({.tensors = tensors, .metadata = {}}, order);
  write_tensors(tensors, order,
                [&](std::string_view bytes) { packed += bytes; });
  return packed;
}

StateDict from_safetensors_bytes(std::string_view bytes, std::string name) {
  const auto read = [&](uint64_t offset, void* into, size_t count) {
    bytes.copy(static_cast<char*>(into), count, offset);
  };
  return read_all({.name = std::move(name), .size = bytes.size(), .read = read})
      .tensors;
}

}  // namespace levin::detail

levin::Batch levin::read_safetensors(const std::filesystem::path& path) {
  const StateDict tensors =
      detail::read_safetensors(path, detail::EditedFile::kWarn).tensors;
  Batch fields;
  for (const auto& name : tensors.names()) {
    fields.set(name, tensors.tensor(name));
  }
  return fields;
}

levin::Batch levin::map_safetensors(const std::filesystem::path& path) {
  Batch fields;
  for (const auto& array : detail::stored_in_safetensors(path)) {
    fields.set(array.name, detail::map_array(array));
  }
  return fields;
}

void levin::write_safetensors(const std::filesystem::path& path,
                              const Batch& tensors) {
  detail::TensorFile contents{.tensors = {}, .metadata = {{"format", "pt"}}};
  for (const auto& [name, tensor] : tensors.fields()) {
    contents.tensors.set(name, tensor.detach());
  }
  detail::make_folders(path.parent_path());
  detail::write_safetensors(path, contents);
}
