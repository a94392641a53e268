# template/ is not built here: `levin new` copies it into a project of its own.
add_subdirectory(adversarial)
