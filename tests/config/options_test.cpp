#include "support/testing.h"

using namespace testing;

TEST_CASE("options have types, defaults and ranges") {
  const auto options = json(
      R"({"n": 1e3, "rate": 2, "name": "a", "list": [1, 2], "off": null})");

  CHECK(options.get("n", 0) == 1000);
  CHECK(options.get("rate", 0.5) == 2.0);
  CHECK(options.get("name", "b") == "a");
  CHECK(options.get("absent", 7) == 7);
  CHECK(options.get<std::vector<int>>("list") == std::vector{1, 2});
  CHECK_FALSE(options.find<int>("off"));
  CHECK_THROWS_WITH(options.get<std::vector<int>>("off"),
                    "config: off: expected a list, found null");
  CHECK(options["rate"].type() == Options::Type::kInteger);
  CHECK(options["n"].type() == Options::Type::kNumber);
}

TEST_CASE("a wrong value names its file, its place, and what was expected") {
  const TempDir folder;
  const auto file = folder.write(
      "c.json", R"({"a": [{"n": "3", "x": 1.5, "big": 300, "mode": "Mean"}]})");
  const Options item = Options::load(file)["a"].items()[0];
  const std::string place = file.string() + ": a[0].";

  CHECK_THROWS_WITH(
      item.get("n", 0),
      place + "n: expected a whole number, found the string \"3\"");
  CHECK_THROWS_WITH(item.get("x", 0),
                    place + "x: expected a whole number, found 1.5");
  CHECK_THROWS_WITH(
      item.get("x", 0.0, levin::Range::between(0, 1)),
      place + "x: expected a number of at least 0 and at most 1, found 1.5");
  CHECK_THROWS_WITH(item.get<uint8_t>("big"),
                    ContainsSubstring("at most 255, found 300"));
  CHECK_THROWS_WITH(item.choice("mode", {"sum", "mean"}),
                    ContainsSubstring("Did you mean \"mean\"?"));
  CHECK_THROWS_WITH(item.get<int>("gone"),
                    ContainsSubstring("gone: this key is required"));
}

TEST_CASE("a key that nobody asked for is an error with a suggestion") {
  const auto options = json(R"({"inner": {"epcohs": 3}})");
  options["inner"].get("epochs", 1);
  CHECK_THROWS_WITH(
      options.reject_unknown_keys(),
      ContainsSubstring("inner.epcohs: unknown key. Did you mean \"epochs\"?"));
}

TEST_CASE("malformed JSON gives the line and the cause") {
  CHECK_THROWS_WITH(
      json("{\n\"a\": 1,\n\"a\": 2}"),
      "config: line 3: the key \"a\" appears twice in one object");
  CHECK_THROWS_WITH(json("{\n\"a\": 1,\n}"),
                    "config: line 2: remove the comma before the closing }");
  CHECK_THROWS_WITH(json("{\"a\": [\n{},\n// \"b\", \"c\"\n]}"),
                    "config: line 2: remove the comma before the closing ]");
  CHECK_THROWS_WITH(json("{\n\"a\": \"x,\", // \"b\": 2,\n}"),
                    "config: line 2: remove the comma before the closing }");
  CHECK_THROWS_WITH(json("[1, tru]"), ContainsSubstring("not valid JSON"));
  CHECK_THROWS_WITH(json("[1, 2,}"), ContainsSubstring("not valid JSON"));
  CHECK_THROWS_WITH(json(R"({"a": 1, "b":})"),
                    ContainsSubstring("not valid JSON"));
  CHECK_THROWS_WITH(json("{\"a\": ]"), ContainsSubstring("not valid JSON"));
  CHECK_THROWS_WITH(json("{\n\"a\": yes}"),
                    ContainsSubstring("line 2: this is not valid JSON"));
  CHECK_THROWS_WITH(json(" "), ContainsSubstring("found nothing"));
  CHECK_THROWS_WITH(json(std::string(100, '[')),
                    ContainsSubstring("limit of 64 levels"));
  CHECK_THROWS_WITH(Options::load("/no/such.json"),
                    "/no/such.json: cannot read: No such file or directory");
}

TEST_CASE(
    "a config may have a byte-order mark, CRLF and comments, or be UTF-16") {
  using namespace std::string_literals;
  const TempDir folder;
  CHECK(Options::load(
            folder.write("a", "\xEF\xBB\xBF{ // note\r\n\"n\": /* c */ 2}"))
            .get<int>("n") == 2);
  CHECK(Options::load(folder.write("b", "\xFF\xFE\"\0\xE9\0\"\0"s))
            .as<std::string>() == "é");

  // In big-endian order, with a surrogate pair and a stray last byte.
  CHECK(Options::load(folder.write("c", "\xFE\xFF\0\"\xD8\x3D\xDE\x00\0\"\n"s))
            .as<std::string>() == "\U0001F600");
}

TEST_CASE("later configs and flags win, and paths keep to their own file") {
  const TempDir folder;
  const auto first = folder.write(
      "one/a.json", R"({"p": "x", "o": {"a": 1, "b": 2}, "l": [{"w": 1}]})");
  const auto second =
      folder.write("twö dirs/b.json", R"({"q": "../y", "o": {"b": 3}})");
  const auto options = Options::load(first)
                           .merged(Options::load(second))
                           .with("l[0].w", "5")
                           .with("o.s", "12");

  CHECK(options.get<fs::path>("p") == folder / "one/x");
  CHECK(options.get<fs::path>("q") == folder / "y");
  CHECK(options["o"].get<int>("a") == 1);
  CHECK(options["o"].get<int>("b") == 3);
  CHECK(options["l"].items()[0].get<int>("w") == 5);
  CHECK(options["o"].get<std::string>("s") == "12");
  CHECK_THROWS_WITH(options.with("l[3].w", "1"),
                    "--l[3].w: there is no item 3 in a list of 1");
  CHECK_THROWS_WITH(options.with("absent[0].w", "1"),
                    "--absent[0].w: there is no item 0 in a list of 0");
  CHECK_THROWS_WITH(options.with("o.a", "x")["o"].get<int>("a"),
                    ContainsSubstring("--o.a: expected a whole"));
}

TEST_CASE("one optimizer's options are not merged into another's") {
  const auto merged = json(R"({"name": "adam", "options": {"eps": 1}})")
                          .merged(json(R"({"name": "sgd"})"));
  CHECK_FALSE(merged.contains("options"));

  const auto config =
      json(R"({"lr_scheduler": {"name": "constant", "interval": "step"},
               "model": {"name": "a", "width": 3}})")
          .merged(json(
              R"({"lr_scheduler": {"name": "step"}, "model": {"name": "b"}})"));
  CHECK_FALSE(config["lr_scheduler"].contains("interval"));
  CHECK(config["model"].contains("width"));
}

TEST_CASE("a path means what it would in a shell") {
  const TempDir folder;
  folder.write("real/configs/a.json", R"({"up": "../data", "home": "~/runs"})");
  fs::create_directory_symlink(folder / "real/configs", folder / "link");
  const auto options = Options::load(folder / "link/a.json");

  CHECK(options.get<fs::path>("up") == fs::canonical(folder / "real") / "data");
  if (const char* home = std::getenv("HOME")) {
    CHECK(options.get<fs::path>("home") == fs::path(home) / "runs");
  } else {
    CHECK_THROWS_WITH(options.get<fs::path>("home"), ContainsSubstring("HOME"));
  }
}

TEST_CASE("the resolved config has the defaults that were taken") {
  const auto options = json(R"({"given": 1})");
  options["inner"].get("limit", 1.0);
  options.get("betas", std::vector{0.5, 0.25});

  const auto resolved = json(options.to_json());
  CHECK(resolved.get<int>("given") == 1);
  CHECK(resolved["inner"]["limit"].type() == Options::Type::kNumber);
  CHECK(resolved.get<std::vector<double>>("betas") == std::vector{0.5, 0.25});
}

TEST_CASE("a control character in a value does not cut its message short") {
  CHECK_THROWS_WITH(json(R"({"mode": "min\u0000"})").choice("mode", {"min"}),
                    ContainsSubstring(R"(found "min\x00".)"));
}

TEST_CASE("what has been read makes no difference to a merge") {
  const auto earlier = json(R"({"optimizer": {"name": "sgd"}})");
  const auto later = json(R"({"optimizer": {"options": {"lr": 2}}})");
  later["optimizer"].get("name", "adam");
  CHECK(earlier.merged(later)["optimizer"].get<std::string>("name") == "sgd");
}

TEST_CASE("a path stays absolute in the resolved config, however it is read") {
  const TempDir folder;
  const auto options = Options::load(folder.write("a.json", R"({"p": "x"})"));
  options.get<fs::path>("p");
  CHECK(options.get<std::string>("p") == "x");
  CHECK(json(options.to_json()).get<std::string>("p") == folder / "x");
}
