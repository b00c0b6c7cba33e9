keel_library(pipeline USES base checkpoint text media engine PRIVATE ${LIBz})
