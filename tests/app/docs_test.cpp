// The manual's code is taken from files that the build compiles.
#include <regex>

#include "support/testing.h"

using namespace testing;

namespace {

std::vector<fs::path> manual_pages() {
  std::vector<fs::path> pages = {source_dir() / "README.md"};
  for (const auto& entry : fs::directory_iterator(source_dir() / "docs")) {
    if (entry.path().extension() == ".md") {
      pages.push_back(entry);
    }
  }
  return pages;
}

/// The letters alone, so that neither indentation nor line breaks matter.
std::string without_spaces(std::string text) {
  std::erase_if(text,
                [](unsigned char letter) { return std::isspace(letter); });
  return text;
}

}  // namespace

TEST_CASE("every block of C++ in the manual is part of a compiled file") {
  constexpr std::string_view kMark = "<!-- from: ";
  const auto page = GENERATE(from_range(manual_pages()));
  const std::string text = read(page);

  for (size_t fence = 0;
       (fence = text.find("\n```cpp\n", fence + 1)) != std::string::npos;) {
    const size_t start = text.find('\n', fence + 1);
    const auto code = text.substr(start, text.find("```", start) - start);
    CAPTURE(page, code);

    const size_t line = text.rfind('\n', fence - 1) + 1;
    REQUIRE(text.compare(line, kMark.size(), kMark) == 0);
    const size_t name = line + kMark.size();
    const auto source =
        read(source_dir() / text.substr(name, text.find(' ', name) - name));
    CHECK(without_spaces(source).find(without_spaces(code)) !=
          std::string::npos);
  }
}

TEST_CASE("every link in the manual leads to a file") {
  const auto page = GENERATE(from_range(manual_pages()));
  const std::string text = read(page);
  const std::regex link(R"(\]\(([^):#, ]+)[)#])");
  for (std::sregex_iterator found(text.begin(), text.end(), link), end;
       found != end; ++found) {
    CAPTURE(page, found->str(1));
    CHECK(fs::exists(page.parent_path() / found->str(1)));
  }
}
