// Levin's side of tests/peers/exported_models: exported_side FOLDER
#include "behaviour.h"

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc == 2 ? argv[1] : ".";
  const auto inputs = testing::inputs_in(
      testing::saved_tensors(folder / "pytorch.safetensors"));

  levin::Exported net(folder / "model.pt2");
  levin::detail::write_safetensors(
      folder / "levin.safetensors",
      {.tensors =
           testing::behaviour_of(net, inputs, folder / "state.safetensors"),
       .metadata = {}});
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
