#include "graphs.h"

using namespace testing;

namespace {

/// Two graphs whose nodes and edges are not in the order of their graphs.
void write_tu(const TempDir& folder) {
  folder.write("T_A.txt", "3, 5\r\n1, 2\r\n2, 4\r\n");
  folder.write("T_graph_indicator.txt", "1\n1\n2\n1\n2");
  folder.write("T_graph_labels.txt", "1\n-1\n\n");
  folder.write("T_node_labels.txt", "1\n2\n1\n3\n1\n");
  folder.write("T_node_attributes.txt",
               "0.5, 1\n1.5,2\n 2.5, 3\n3.5, 4e0\n+4.5, 5\n");
  folder.write("T_edge_labels.txt", "0\n1\n0\n");
  folder.write("T_edge_attributes.txt", "7\n8\n9\n");
}

}  // namespace

TEST_CASE("a TU data set is read with its attributes and labels") {
  const TempDir folder;
  write_tu(folder);
  const auto batch = levin::collate(levin::read_tu(folder.path()));
  CHECK(gap(batch["x"],
            numbers(R"([[0.5, 1, 1, 0, 0], [1.5, 2, 0, 1, 0], [3.5, 4, 0, 0, 1],
                                    [2.5, 3, 1, 0, 0], [4.5, 5, 1, 0, 0]])")) ==
        0);
  CHECK(batch["edge_index"].equal(integers("[[0, 1, 3], [1, 2, 4]]")));
  CHECK(gap(batch["edge_attr"], numbers("[[8, 0, 1], [9, 1, 0], [7, 1, 0]]")) ==
        0);
  CHECK(ids(batch["y"]) == Ids{1, 0});

  const auto plain = levin::read_tu(folder.path(), {.one_hot_labels = false});
  CHECK(ids(plain["node_labels"]) == Ids{1, 2, 3, 1, 1});
  CHECK(plain["x"].size(1) == 2);
}

TEST_CASE("a TU data set needs only its edges and its indicator") {
  const TempDir folder;
  folder.write("T_A.txt", "");
  folder.write("T_graph_indicator.txt", "1\n2\n2\n");
  folder.write("T_graph_attributes.txt", "0.5\n0.25\n");
  const auto batch = levin::collate(levin::read_tu(folder.path()));
  CHECK(batch["x"].equal(torch::ones({3, 1})));
  CHECK(batch["edge_index"].size(1) == 0);
  CHECK(gap(batch["y"], numbers("[0.5, 0.25]")) == 0);
}

TEST_CASE("a fault in a TU file is reported with its file and line") {
  const auto [file, text, message] = GENERATE(table<std::string, std::string,
                                                    std::string>(
      {{"A", "3, 5\n1, 6\n2, 4\n",
        "T_A.txt:2: found the node 6, expected 1 to 5"},
       {"A", "3, 5\n1, 2\n0, 4\n", "T_A.txt:3: found the node 0"},
       {"A", "3, 5\n1, 3\n2, 4\n",
        "T_A.txt:2: the edge joins node 1 of graph 1"},
       {"A", "3, 5\n1\n2, 4\n", "T_A.txt:2: found 1 values, expected 2"},
       {"graph_indicator", "1\n0\n2\n1\n2\n",
        "T_graph_indicator.txt:2: found the graph 0"},
       {"graph_indicator", "", "T_graph_indicator.txt:1: the file is empty"},
       {"node_labels", "1\n2\n",
        "T_node_labels.txt:3: the file has 2 lines, expected one for each of "
        "the 5 nodes"},
       {"node_labels", "1\n2\nC\n1\n1\n", "T_node_labels.txt:3: found \"C\""},
       {"edge_attributes", "1\n2\n3\n4\n",
        "T_edge_attributes.txt:4: the file has 4 lines"},
       {"graph_labels", "1\n", "T_graph_labels.txt:2: the file has 1 lines"}}));
  const TempDir folder;
  write_tu(folder);
  folder.write("T_" + file + ".txt", text);
  CHECK_THROWS_WITH(levin::read_tu(folder.path()), ContainsSubstring(message));
}

TEST_CASE("a folder without a TU data set is an error") {
  const TempDir folder;
  CHECK_THROWS_WITH(levin::read_tu(folder.path()),
                    ContainsSubstring("NAME_A.txt"));
  CHECK_THROWS_WITH(levin::read_tu(folder / "absent"),
                    ContainsSubstring("absent"));
}
