foreach(name accuracy auroc confusion_matrix f1 global_average_loss mean_absolute_error
             mean_squared_error perplexity precision recall)
  levin_add_shipped_plugin(${name} ${name}.cpp)
endforeach()

levin_add_plugin_header(global_average_loss.h)
