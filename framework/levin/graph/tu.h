#pragma once

#include <filesystem>

#include <levin/core/api.h>
#include <levin/graph/dataset.h>

namespace levin {

struct TuOptions {
  /// Whether node and edge labels join "x" and "edge_attr" as one-hot columns.
  /// If not, they stay integers, in "node_labels" and "edge_labels".
  bool one_hot_labels = true;
};

/// Reads a folder with NAME_A.txt, NAME_graph_indicator.txt and the optional
/// files of the TU format. Its graphs have:
///
///   "x"          the node attributes and then the labels, or ones if neither
///   "edge_attr"  the same for the edges, if they have either
///   "y"          the class, numbered from 0 in the sorted order of the labels
///
/// A graph's attributes are "graph_attributes", or "y" if there are no labels.
LEVIN_API GraphDataset read_tu(const std::filesystem::path& folder,
                               const TuOptions& options = {});

}  // namespace levin
