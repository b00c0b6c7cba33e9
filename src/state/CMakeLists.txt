keel_library(state USES ops)
