#include <cstring>
#include <list>
#include <mutex>

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/loader/elf.h>
#include <levin/loader/plugin_file.h>
#include <levin/loader/private_pages.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

template <size_t kSize>
std::string text_of(const std::array<char, kSize>& field) {
  return {field.data(), ::strnlen(field.data(), kSize)};
}

std::vector<Record> read_records(const std::filesystem::path& file) {
  const std::string bytes = read_library_section(file, LEVIN_RECORD_SECTION);
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (records.empty()) {
    throw Error(
        file.string() +
        ": is a library, but not a Levin plugin: it does not use LEVIN_PLUGIN");
  }
  std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

void check_record(const Record& record, const std::filesystem::path& file) {
  constexpr Record kHost = make_record(PluginKind::kRegularizer, "", "");
  const auto refuse = [&](std::string_view what, const auto& theirs,
                          const auto& ours) {
    throw Error(fmt::format(
        "{}: was built with {} {}, but this program has {}. Build the plugin "
        "again, against this Levin",
        file.string(), what, theirs, ours));
  };

  if (record.mark != kHost.mark) {
    throw Error(file.string() + ": its plugin record is damaged");
  }
  if (record.interface_major != kHost.interface_major ||
      record.interface_minor > kHost.interface_minor) {
    refuse("Levin's plugin interface",
           fmt::format("{}.{}", record.interface_major, record.interface_minor),
           fmt::format("{}.{}", kHost.interface_major, kHost.interface_minor));
  }
  if (record.torch_version != kHost.torch_version) {
    refuse("LibTorch", fmt::format("{}", fmt::join(record.torch_version, ".")),
           fmt::format("{}", fmt::join(kHost.torch_version, ".")));
  }
  if (record.cxx_library != kHost.cxx_library) {
    refuse("the C++ library", text_of(record.cxx_library), kCxxLibrary);
  }
  if (record.kind >= kKindNames.size() ||
      !is_plugin_name(text_of(record.name))) {
    throw Error(file.string() + ": its plugin record is damaged");
  }
}

/// Returns null on failure, and dlerror() then says why.
void* open_library(const std::filesystem::path& file) {
  // No thread may run the library's code while its pages are replaced.
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);

  // Resolving every symbol now turns a missing one into an error, not a crash.
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  void* library = ::dlopen(file.c_str(), kMode | RTLD_NOLOAD);
  if (library == nullptr) {
    library = ::dlopen(file.c_str(), kMode);
    if (library != nullptr) {
      // dlopen() knows a library by its inode, which a later file could be
      // given unless something holds this one.
      static auto* const held = new std::list<File>;
      held->emplace_back(file, File::Mode::kRead);
      detach_from_file(library);
    }
  }
  return library;
}

}  // namespace

std::vector<PluginInfo> inspect_plugin_file(const std::filesystem::path& file) {
  std::vector<PluginInfo> plugins;
  for (const Record& record : read_records(file)) {
    check_record(record, file);
    for (const PluginInfo& earlier : plugins) {
      if (static_cast<uint32_t>(earlier.kind) == record.kind &&
          earlier.name == text_of(record.name)) {
        throw Error(fmt::format("{}: two of its classes have the name() \"{}\"",
                                file.string(), earlier.name));
      }
    }
    plugins.push_back({.kind = static_cast<PluginKind>(record.kind),
                       .name = text_of(record.name),
                       .file = std::filesystem::absolute(file),
                       .entry_symbol = text_of(record.entry_symbol)});
  }
  return plugins;
}

std::vector<std::string> names_in_plugin_file(
    const std::filesystem::path& file) {
  std::vector<std::string> names;
  try {
    for (const Record& record : read_records(file)) {
      names.push_back(text_of(record.name));
    }
  } catch (const Error&) {
    names.clear();  // too damaged to say
  }
  return names;
}

PluginFactory load_factory(const PluginInfo& plugin) {
  void* library = open_library(plugin.file);
  const void* entry = library == nullptr
                          ? nullptr
                          : ::dlsym(library, plugin.entry_symbol.c_str());
  if (entry == nullptr) {
    throw Error(fmt::format("{}: cannot be loaded: {}", plugin.file.string(),
                            ::dlerror()));
  }

  constexpr std::string_view kEntryPrefix = "levin_entry_";
  const void* traits = nullptr;
  if (plugin.entry_symbol.starts_with(kEntryPrefix)) {
    const auto symbol =
        "levin_traits_" + plugin.entry_symbol.substr(kEntryPrefix.size());
    traits = ::dlsym(library, symbol.c_str());
  }

  PluginFactory factory = factory_of(
      plugin.kind, plugin.name, *static_cast<const Entry*>(entry),
      traits == nullptr ? Traits() : *static_cast<const Traits*>(traits));
  factory.file = plugin.file.string();
  return factory;
}

PluginFactory factory_of(PluginKind kind, std::string_view name,
                         const Entry& entry, const Traits& traits) {
  return {.kind = kind,
          .name = std::string(name),
          .file = "",
          .create =
              [create = entry.create](const Options& options,
                                      const Context& context) {
                return std::shared_ptr<Plugin>(create(options, context));
              },
          .options = entry.option_table(),
          .help = std::string(entry.help),
          .example = std::string(traits.example_options),
          .is_supervised = traits.is_supervised};
}

}  // namespace levin::detail
