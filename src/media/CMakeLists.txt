keel_library(media USES base)
