#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/hetero_conv.h>
#include <levin/support/text.h>

namespace levin {
namespace {

[[noreturn]] void fail_relation(const EdgeType& type,
                                std::string_view problem) {
  throw Error(fmt::format("levin::HeteroConv: \"{}\": {}",
                          detail::name_of(type), problem));
}

/// The key that PyTorch Geometric's ModuleDict uses for an edge type.
std::string module_key_of(const EdgeType& type) {
  auto key =
      fmt::format("<{}___{}___{}>", type.source, type.relation, type.target);
  std::ranges::replace(key, '.', '#');
  return key;
}

const at::Tensor& features_of_type(const NodeDict& x, const std::string& type) {
  if (const auto found = x.find(type); found != x.end()) {
    return found->second;
  }
  detail::Names types;
  for (const auto& entry : x) {
    types.push_back(entry.first);
  }
  throw Error("x has " + detail::no_such("node type", type, types));
}

}  // namespace

HeteroConvImpl::HeteroConvImpl(std::vector<Relation> relations,
                               std::string aggr)
    : relations_(std::move(relations)), aggr_(std::move(aggr)) {
  const detail::Names known = {"sum", "mean", "min", "max", "cat", "none"};
  if (std::ranges::count(known, aggr_) == 0) {
    throw Error("levin::HeteroConv: " + detail::no_such("aggr", aggr_, known));
  }

  const auto convs = register_module(
      "convs", std::make_shared<torch::nn::Module>("ModuleDict"));
  std::set<EdgeType> seen;
  for (const auto& [type, conv] : relations_) {
    if (!conv) {
      fail_relation(type, "the layer is null");
    }
    if (!seen.insert(type).second) {
      fail_relation(type, "it is listed twice");
    }
    if (conv->adds_self_loops() && type.source != type.target) {
      fail_relation(type,
                    "a loop cannot join two types of node. Set add_self_loops "
                    "to false");
    }
    convs->register_module(module_key_of(type), conv);
  }
}

NodeDict HeteroConvImpl::forward(const NodeDict& x, const EdgeDict& edge_index,
                                 const EdgeDict& edge_attr) {
  std::map<std::string, std::vector<at::Tensor>> received;
  for (const auto& [type, conv] : relations_) {
    const auto edges = edge_index.find(type);
    if (edges == edge_index.end()) {
      continue;
    }
    const auto attr = edge_attr.find(type);
    try {
      const at::Tensor& source = features_of_type(x, type.source);
      received[type.target].push_back(conv->forward(
          type.source == type.target
              ? NodeFeatures(source)
              : NodeFeatures(source, features_of_type(x, type.target)),
          edges->second,
          attr == edge_attr.end() ? at::Tensor() : attr->second));
    } catch (const Error& error) {
      fail_relation(type, error.what());
    }
  }

  NodeDict out;
  for (const auto& [type, results] : received) {
    out.emplace(type, combined(type, results));
  }
  return out;
}

at::Tensor HeteroConvImpl::combined(
    const std::string& type, const std::vector<at::Tensor>& results) const {
  if (aggr_ == "cat") {
    return at::cat(results, -1);
  }
  for (const auto& result : results) {
    if (result.sizes() != results.front().sizes()) {
      throw Error(fmt::format(
          "levin::HeteroConv: the \"{}\" nodes get {} and {}, expected one "
          "shape, or the aggr \"cat\"",
          type, detail::describe(results.front()), detail::describe(result)));
    }
  }
  if (aggr_ == "none") {
    return at::stack(results, 1);
  }
  if (results.size() == 1) {
    return results.front();
  }

  const auto all = at::stack(results);
  if (aggr_ == "sum" || aggr_ == "mean") {
    return aggr_ == "sum" ? all.sum(0) : all.mean(0);
  }
  return std::get<0>(aggr_ == "max" ? all.max(0) : all.min(0));
}

}  // namespace levin
