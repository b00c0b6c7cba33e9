keel_library(ops USES runtime)
