keel_library(runtime USES tensor)
