keel_library(layers USES checkpoint state)
