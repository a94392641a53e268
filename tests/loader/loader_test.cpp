#include <cstddef>
#include <cstring>

#include <elf.h>

#include "support/plugins.h"

namespace testing {
namespace {

using Catch::Matchers::StartsWith;
using levin::detail::Record;

/// Sets an environment variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    ::setenv(name, value.c_str(), /*overwrite=*/1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { ::unsetenv(name_); }

 private:
  const char* name_;
};

/// A folder of plugins, and the marker that the fixtures leave if they run.
struct PluginFolder : TempDir {
  bool has_run() const { return fs::exists(path() / "marker"); }
  Registry registry() const { return Registry().add_path(path()); }

  ScopedVariable marker{"LEVIN_TEST_MARKER", (path() / "marker").string()};
};

std::string sound_library() {
  return read(fixture("marked"));
}

template <typename Value>
std::string overwritten(std::string bytes, size_t offset, const Value& value) {
  std::memcpy(&bytes.at(offset), &value, sizeof(value));
  return bytes;
}

/// The library as another build would have stamped it.
std::string restamped(std::string bytes, void (*change)(Record&)) {
  const auto mark = levin::detail::kRecordMark;
  for (size_t at = bytes.find(mark); at != std::string::npos;
       at = bytes.find(mark, at + 1)) {
    Record record{};
    std::memcpy(&record, &bytes[at], sizeof(record));
    if (std::string_view(record.entry_symbol.data(), 11) == "levin_entry") {
      change(record);
      bytes = overwritten(bytes, at, record);
    }
  }
  return bytes;
}

std::string transformed(std::vector<std::string> command) {
  const TempDir folder;
  command.push_back(folder.write("a.so", sound_library()));
  REQUIRE(run(command).status == 0);
  return read(folder / "a.so");
}

/// "marked" gives 1000 more than the output's sum.
double value_from(const Registry& registry, std::string_view name) {
  return number(
      penalty(name, "{}", numbers("[1, 2]"), {}, registry.context()).value);
}

struct BadFile {
  std::string bytes;
  std::string cause;
};

std::vector<BadFile> bad_files() {
  const std::string sound = sound_library();
  const auto stamped = [&](void (*change)(Record&)) {
    return restamped(sound, change);
  };
  return {
      {"", "is not an ELF file"},
      {"INPUT(libmarked.so.1)\n", "is not an ELF file"},
      {sound.substr(0, 20), "is truncated: it has 20 bytes"},
      {sound.substr(0, 5000), "is truncated: it has 5000 bytes"},
      {sound.substr(0, sound.size() - 1), "is truncated"},
      {read(fixture("not_a_plugin")), "is a library, but not a Levin plugin"},
      {transformed({OBJCOPY, "--only-keep-debug"}), "debugging symbols"},
      {overwritten(sound, offsetof(Elf64_Ehdr, e_type), Elf64_Half{ET_REL}),
       "is an ELF file, but not a shared library"},
      {overwritten(sound, offsetof(Elf64_Ehdr, e_shnum), Elf64_Half{0}),
       "has no section headers"},
      {overwritten(overwritten(sound, EI_CLASS, char{ELFCLASS32}),
                   offsetof(Elf64_Ehdr, e_machine), Elf64_Half{EM_ARM}),
       "was built for 32-bit Arm, but this program runs on "},
      {overwritten(sound, offsetof(Elf64_Ehdr, e_machine),
                   Elf64_Half{EM_RISCV}),
       "was built for the 64-bit ELF machine 243, but this program runs on "},
      {stamped([](Record& record) { record.interface_major = 2; }),
       "plugin interface 2.2, but this program has 1.2"},
      {stamped([](Record& record) { record.interface_minor = 99; }),
       "plugin interface 1.99, but this program has 1.2"},
      {stamped([](Record& record) { record.torch_version = {1, 13, 1}; }),
       c10::str("LibTorch 1.13.1, but this program has ", TORCH_VERSION_MAJOR,
                ".", TORCH_VERSION_MINOR, ".", TORCH_VERSION_PATCH)},
      {read(fixture("old_abi")),
       "libstdc++ (old ABI), but this program has libstdc++ (C++11 ABI)"},
      {stamped([](Record& record) { record.kind = 99; }), "record is damaged"},
      {stamped([](Record& record) {
         record.kind = 0;
         record.name = {"marked"};
       }),
       R"(two of its classes have the name() "marked")"}};
}

TEST_CASE("a plugin's code first runs when it is asked for") {
  const PluginFolder folder;
  folder.write("any_name.so", sound_library());
  const Registry registry = folder.registry();
  CHECK(value_from(registry, "l1") == 3);
  CHECK_FALSE(folder.has_run());

  CHECK(value_from(registry, "marked") == 1003);
  CHECK(folder.has_run());
  CHECK(registry.create<levin::Callback>("second") != nullptr);
}

TEST_CASE("a bad file is refused before any of its code runs") {
  for (const auto& [bytes, cause] : bad_files()) {
    CAPTURE(cause);
    const PluginFolder folder;
    const std::string file = folder.write("marked.so", bytes);
    CHECK_THROWS_WITH(value_from(folder.registry(), "marked"),
                      StartsWith(file + ": ") && ContainsSubstring(cause));

    // If nobody asks for it, there is one warning.
    const CapturedErrors errors;
    const Registry registry = folder.registry();
    CHECK(value_from(registry, "l1") == 3);
    CHECK(value_from(registry, "l2") == 5);
    CHECK_THAT(errors.text(), ContainsSubstring("warning: skipped " + file) &&
                                  ContainsSubstring(cause));
    CHECK(std::ranges::count(errors.text(), '\n') == 1);
    CHECK_FALSE(folder.has_run());
  }
}

TEST_CASE("a refused plugin is not replaced by a later one of its name") {
  const PluginFolder folder;
  folder.write("stale.so", read(fixture("old_abi")));
  CHECK_THROWS_WITH(
      value_from(folder.registry().add_path(fixture("marked")), "marked"),
      ContainsSubstring("stale.so: was built with"));

  const CapturedErrors errors;
  CHECK(
      value_from(Registry().add_path(fixture("marked")).add_path(folder.path()),
                 "marked") == 1003);
}

TEST_CASE("a missing symbol is an error, not a crash") {
  const PluginFolder folder;
  folder.write("marked.so",
               restamped(read(fixture("old_abi")), [](Record& record) {
                 record.cxx_library = {"libstdc++ (C++11 ABI)"};
               }));
  CHECK_THROWS_WITH(value_from(folder.registry(), "marked"),
                    ContainsSubstring("marked.so: cannot be loaded: ") &&
                        ContainsSubstring("undefined symbol") &&
                        !ContainsSubstring("Bad file descriptor"));
  CHECK_FALSE(folder.has_run());
}

TEST_CASE("a stripped plugin loads") {
  const PluginFolder folder;
  const auto stripped = transformed({STRIP, "--strip-all"});
  REQUIRE(stripped.size() < sound_library().size());
  folder.write("marked.so", stripped);
  CHECK(value_from(folder.registry(), "marked") == 1003);
}

TEST_CASE("of two files with one name the first wins, with a notice") {
  const PluginFolder folder;
  const std::string own = folder.write(
      "own.so",
      restamped(sound_library(), [](Record& record) { record.name = {"l1"}; }));
  const auto shipped = fs::canonical(build_dir()) / "lib/levin/plugins/l1.so";
  {
    const CapturedErrors errors;
    CHECK(value_from(folder.registry(), "l1") == 1003);
    CHECK_THAT(errors.text(),
               ContainsSubstring("\"l1\" is taken from " + own +
                                 ", which comes before " + shipped.string()));
  }

  // Added paths come before the variable, which comes before the shipped ones.
  const CapturedErrors errors;
  const ScopedVariable path("LEVIN_PLUGIN_PATH", folder.path());
  CHECK(value_from(Registry(), "l1") == 1003);
  CHECK(value_from(Registry().add_path(shipped), "l1") == 3);
}

TEST_CASE("one file that is found twice gets no notice") {
  const CapturedErrors errors;
  const auto file = fixture("marked");
  CHECK(value_from(Registry().add_path(file).add_path(file.parent_path()),
                   "marked") == 1003);
  CHECK(errors.text().empty());
}

TEST_CASE("the current directory is searched only if it is named") {
  const PluginFolder folder;
  folder.write("marked.so", sound_library());
  const auto show = [&](const std::string& path) {
    return run({"env", "LEVIN_PLUGIN_PATH=" + path, build_dir() / "bin/levin",
                "plugins", "show", "marked"},
               folder.path());
  };
  CHECK_THAT(show(":/nowhere::").err,
             ContainsSubstring(R"(no plugin "marked")"));
  CHECK_FALSE(folder.has_run());
  CHECK(show(".").status == 0);
  CHECK(folder.has_run());
}

TEST_CASE("plugin_paths are relative to the config file") {
  const TempDir folder;
  fs::create_directory(folder / "own");
  folder.write("own/marked.so", sound_library());
  const auto fit = [&](const std::string& path) {
    const auto file =
        folder.write("config.json", R"({"regularizers": [{"name": "marked"}],
                           "plugin_paths": [")" +
                                        path + "\"]}");
    Scalar model;
    return levin::Trainer(quiet().merged(Options::load(file)))
        .fit(model, loader_of("[1]"));
  };
  CHECK(fit("own").at("train_marked") == 1000);
  CHECK_THROWS_WITH(
      fit("onw"), ContainsSubstring((folder / "onw").string() + " (missing)"));
}

TEST_CASE("a missing entry of plugin_paths gets a warning") {
  const CapturedErrors warnings;
  const levin::Trainer trainer(quiet(R"({"plugin_paths": [".", "nowhere"]})"));
  CHECK_THAT(warnings.text(),
             ContainsSubstring("plugin_paths[1]: there is no folder or file") &&
                 !ContainsSubstring("plugin_paths[0]"));
}

TEST_CASE("a program adds classes and functions of its own") {
  struct Constant : levin::Regularizer {
    static constexpr std::string_view name() { return "l1"; }
    Term compute(const Batch&, const Tensor&, const Context&) override {
      return {.value = numbers("7")};
    }
  };
  Registry registry;
  registry.add<Constant>();
  registry.add("peak", [](const Batch&, const Tensor& output, const Context&) {
    return Term{.value = output.max()};
  });
  CHECK(value_from(registry, "l1") == 7);
  CHECK(value_from(registry, "peak") == 2);
  CHECK_THROWS_WITH(registry.add<Constant>(), ContainsSubstring("already"));
  CHECK_THROWS_WITH(registry.create<levin::GlobalAverageLoss>("accuracy"),
                    ContainsSubstring("does not have the interface"));
}

// In both, the plugin, its context and the registry end with the first
// statement. What is static is freed at exit, where a crash fails the test.
TEST_CASE("a plugin's autograd function outlives the plugin and its loader") {
  static const Tensor x = variable("[1, 2]");
  static const Tensor loss =
      penalty("lifetime", "{}", x, {},
              Registry().add_path(fixture("lifetime")).context())
          .value;
  loss.backward({}, /*retain_graph=*/true);
  CHECK(gap(x.grad(), numbers("[3, 12]")) == 0);
}

TEST_CASE("a plugin's exception outlives the plugin and its loader") {
  static std::exception_ptr thrown;
  try {
    penalty("lifetime", "{}", numbers("1"), {{"poison", numbers("1")}},
            Registry().add_path(fixture("lifetime")).context());
  } catch (...) {
    thrown = std::current_exception();
  }
  REQUIRE(thrown);
  CHECK_THROWS_WITH(std::rethrow_exception(thrown), "from the plugin");
}

TEST_CASE("a class that lacks something gets one line from the compiler") {
  const Outcome outcome =
      run({"env", "LC_ALL=C", COMPILER, "-std=c++20", "-fsyntax-only",
           "@" + (build_dir() / "tests/fixtures/includes.rsp").string(),
           source_dir() / "tests/loader/fixtures/malformed.cpp"});
  std::vector<std::string> errors;
  std::istringstream lines(outcome.err);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("error: ") != std::string::npos) {
      errors.push_back(line);
    }
  }

  INFO(outcome.err);
  REQUIRE(errors.size() == 5);
  CHECK_THAT(errors[0], ContainsSubstring("must derive publicly from"));
  CHECK_THAT(errors[1], ContainsSubstring("std::string_view name()"));
  CHECK_THAT(errors[2], ContainsSubstring("must override compute()"));
  CHECK_THAT(errors[3], ContainsSubstring("needs a public constructor"));
  CHECK_THAT(errors[4], ContainsSubstring("letters, digits and underscores"));
}

TEST_CASE("a run goes on when its plugin's file is written over") {
  const TempDir folder;
  fs::copy_file(build_dir() / "lib/levin/plugins/l2.so", folder / "l2.so");
  Scalar model;
  levin::Stepper stepper(
      model, quiet(R"({"regularizers": [{"name": "l2"}]})")
                 .with("plugin_paths", c10::str("[", folder.path(), "]")));

  folder.write("l2.so", "");
  model.w.detach().fill_(3);
  CHECK(stepper.step({{"x", numbers("[1]")}}).total().item<double>() > 3);
}

}  // namespace
}  // namespace testing
