#include <cstring>
#include <map>
#include <mutex>

#include <boost/dll/shared_library.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/loader/elf.h>
#include <levin/loader/plugin_file.h>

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

boost::dll::shared_library& open_for_good(const std::filesystem::path& file) {
  using boost::dll::shared_library;
  static std::mutex mutex;
  static auto* const libraries =
      new std::map<std::filesystem::path, shared_library>;

  // Resolving every symbol now turns a missing one into an error, not a crash.
  namespace mode = boost::dll::load_mode;
  const std::scoped_lock lock(mutex);
  return libraries->try_emplace(file, file, mode::rtld_now | mode::rtld_local)
      .first->second;
}

}  // namespace

std::vector<Offering> inspect_plugin_file(const std::filesystem::path& file) {
  std::vector<Offering> offerings;
  for (const Record& record : read_records(file)) {
    check_record(record, file);
    for (const Offering& earlier : offerings) {
      if (static_cast<uint32_t>(earlier.kind) == record.kind &&
          earlier.name == text_of(record.name)) {
        throw Error(fmt::format("{}: two of its classes have the name() \"{}\"",
                                file.string(), earlier.name));
      }
    }
    offerings.push_back({.kind = static_cast<PluginKind>(record.kind),
                         .name = text_of(record.name),
                         .file = std::filesystem::absolute(file),
                         .entry_symbol = text_of(record.entry_symbol)});
  }
  return offerings;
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

Recipe load_recipe(const Offering& offering) {
  try {
    const auto& entry =
        open_for_good(offering.file).get<const Entry>(offering.entry_symbol);
    Recipe recipe = recipe_of(offering.kind, offering.name, entry);
    recipe.file = offering.file.string();
    return recipe;
  } catch (const std::system_error& error) {
    // Boost adds a code that is always "Bad file descriptor" to dlerror's text.
    std::string_view cause = error.what();
    if (const auto at = cause.find("message: "); at != std::string::npos) {
      cause = cause.substr(at + std::strlen("message: "));
      cause = cause.substr(0, cause.rfind("): "));
    }
    throw Error(
        fmt::format("{}: cannot be loaded: {}", offering.file.string(), cause));
  }
}

Recipe recipe_of(PluginKind kind, std::string_view name, const Entry& entry) {
  return {.kind = kind,
          .name = std::string(name),
          .file = "",
          .create =
              [create = entry.create](const Options& options,
                                      const Context& context) {
                return std::shared_ptr<Plugin>(create(options, context));
              },
          .options = entry.option_table(),
          .help = std::string(entry.help)};
}

}  // namespace levin::detail
