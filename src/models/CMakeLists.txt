keel_library(models USES layers media)
