foreach(name consistency elastic_net entropy ewc gradient_penalty kl_divergence l1 l2 orthogonality)
  levin_add_shipped_plugin(${name} ${name}.cpp)
endforeach()
