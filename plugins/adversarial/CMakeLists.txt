levin_add_shipped_plugin(adversarial adversarial.cpp criteria.cpp mlp.cpp)
levin_add_plugin_header(adversarial.h)
