#include <fmt/format.h>

#include <levin/loader/plugin_catalog.h>
#include <levin/loader/registry.h>
#include <levin/plugin/context_data.h>

namespace levin {
namespace {

class FunctionRegularizer final : public Regularizer {
 public:
  explicit FunctionRegularizer(Registry::Penalty compute)
      : compute_(std::move(compute)) {}

  Term compute(const Batch& data, const at::Tensor& output,
               const Context& context) override {
    return compute_(data, output, context);
  }

 private:
  Registry::Penalty compute_;
};

}  // namespace

struct Registry::Data {
  std::vector<detail::PluginFactory> own;
  std::vector<std::filesystem::path> paths;

  // Made anew on each change, so that earlier contexts keep what they had.
  std::shared_ptr<const detail::PluginCatalog> catalog;

  void refresh() {
    catalog = std::make_shared<detail::PluginCatalog>(own, paths);
  }

  void add(detail::PluginFactory factory) {
    for (const auto& other : own) {
      if (other.kind == factory.kind && other.name == factory.name) {
        throw Error(fmt::format("the registry has {} \"{}\" already",
                                detail::with_article(factory.kind),
                                factory.name));
      }
    }
    if (std::ranges::count(detail::built_ins_of(factory.kind), factory.name,
                           &detail::BuiltIn::name) > 0) {
      throw Error(fmt::format("the {} \"{}\" is built in. Choose another name",
                              detail::name_of(factory.kind), factory.name));
    }
    own.push_back(std::move(factory));
    refresh();
  }
};

Registry::Registry() : data_(std::make_unique<Data>()) {
  data_->refresh();
}

Registry::Registry(const Registry& other)
    : data_(std::make_unique<Data>(*other.data_)) {}

Registry& Registry::operator=(const Registry& other) {
  if (this != &other) {
    *data_ = *other.data_;
  }
  return *this;
}

Registry::~Registry() = default;

Registry& Registry::add_entry(PluginKind kind, std::string_view name,
                              const detail::Entry& entry,
                              const detail::Traits& traits) {
  data_->add(detail::factory_of(kind, name, entry, traits));
  return *this;
}

Registry& Registry::add(std::string_view name, Penalty compute) {
  if (!detail::is_plugin_name(name) || !compute) {
    throw Error(fmt::format(
        "Registry::add: expected a function, and a name of 1 to 63 letters, "
        "digits and underscores; found the name \"{}\"",
        name));
  }
  detail::PluginFactory factory;
  factory.name = name;
  factory.create = [compute = std::move(compute)](const Options&,
                                                  const Context&) {
    return std::make_shared<FunctionRegularizer>(compute);
  };
  data_->add(std::move(factory));
  return *this;
}

Registry& Registry::add_path(const std::filesystem::path& path) {
  if (path.empty()) {
    throw Error("Registry::add_path: the path is empty");
  }
  data_->paths.push_back(std::filesystem::absolute(path).lexically_normal());
  data_->refresh();
  return *this;
}

Context Registry::context(const ContextOptions& options) const {
  return detail::root_context(
      {.catalog = data_->catalog,
       .group = options.group,
       .tensor_options = options.tensor_options,
       .random = std::make_shared<detail::RandomStreams>(options.seed,
                                                         options.group.rank()),
       .scaler = std::make_shared<detail::LossScaler>()},
      options.parameters);
}

std::shared_ptr<const detail::PluginCatalog> Registry::catalog() const {
  return data_->catalog;
}

}  // namespace levin
