# One library, compiled as one file, takes a third of the time of five.
levin_add_shipped_plugin(optimizers adagrad.cpp lbfgs.cpp line_search.cpp lion.cpp muon.cpp rmsprop.cpp)
set_target_properties(levin_optimizers PROPERTIES UNITY_BUILD ${LEVIN_JOIN_SOURCES})

# Like any other shipped plugin, each can be built by its name.
foreach(name adagrad lbfgs lion muon rmsprop)
  add_custom_target(levin_${name} DEPENDS levin_optimizers)
endforeach()
