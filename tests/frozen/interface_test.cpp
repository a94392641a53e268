// Nothing that the first release offered has gone or moved.
#include <dlfcn.h>

#include "layout.h"
#include "support/testing.h"

using namespace testing;

namespace {

/// Everything in an old schema is in the new one, which requires no more.
void check_kept(const Options& old, const Options& now) {
  CAPTURE(old.place());
  REQUIRE(now.type() == old.type());

  if (old.type() == Options::Type::kObject) {
    for (const auto& key : old.keys()) {
      if (key != "description") {
        check_kept(old[key], now[key]);
      }
    }
    if (now["required"].type() == Options::Type::kList) {
      CHECK(now["required"].items().size() == old["required"].items().size());
    }
  } else if (old.type() == Options::Type::kList) {
    REQUIRE(now.items().size() >= old.items().size());
    for (size_t i = 0; i < old.items().size(); ++i) {
      check_kept(old.items()[i], now.items()[i]);
    }
  } else {
    CHECK(now.to_json() == old.to_json());
  }
}

}  // namespace

TEST_CASE("types and virtual tables are laid out as in the first release") {
  const auto file = build_dir() / "tests/frozen/frozen_plugins.so";
  void* library = ::dlopen(file.c_str(), RTLD_NOW);
  REQUIRE(library != nullptr);
  frozen::Layout old;
  reinterpret_cast<void (*)(frozen::Layout&)>(
      ::dlsym(library, "get_old_layout"))(old);

  for (const auto& [name, place] : frozen::layout_in_these_headers()) {
    CAPTURE(name);
    CHECK(place == old.at(name));
  }
}

TEST_CASE("every symbol that an old plugin may use is still exported") {
  std::istringstream symbols(read(source_dir() / "tests/frozen/symbols.txt"));
  int count = 0;
  for (std::string symbol; symbols >> symbol; ++count) {
    CAPTURE(c10::demangle(symbol.c_str()));
    CHECK(::dlsym(RTLD_DEFAULT, symbol.c_str()) != nullptr);
  }
  CHECK(count > 100);
}

// tests/app/schema_test.cpp ties today's schema to the code.
TEST_CASE("the first release's keys, choices and defaults are all there") {
  check_kept(Options::load(source_dir() / "tests/frozen/levin.schema.json"),
             Options::load(source_dir() / "framework/levin.schema.json"));
}

TEST_CASE("the first release's commands and flags are all there") {
  using Words = std::vector<std::string>;
  const std::map<Words, Words> offers = {
      {{"tests/noisy_run"},
       {"fit", "validate", "test", "predict", "--config", "--print-config",
        "--output"}},
      {{"bin/levin"}, {"--version"}},
      {{"bin/levin", "plugins", "list"}, {"--path", "--json"}},
      {{"bin/levin", "plugins", "show"}, {"--path", "--json"}},
      {{"bin/levin", "plugins", "run"},
       {"--path", "--json", "--input", "--options"}},
      {{"bin/levin", "plugins", "check"}, {"--path", "--input", "--options"}},
      {{"bin/levin", "new"}, {"regularizer", "loss", "metric", "callback"}},
      {{"bin/levin", "inspect"}, {"inspect [OPTIONS] checkpoint"}},
      {{"bin/levin", "plot"}, {"--output"}}};

  for (const auto& [command, words] : offers) {
    Words asking = command;
    asking.front() = build_dir() / command.front();
    asking.emplace_back("--help");
    const auto help = run(asking).out;
    for (const auto& word : words) {
      CHECK_THAT(help, ContainsSubstring(word));
    }
  }
}
