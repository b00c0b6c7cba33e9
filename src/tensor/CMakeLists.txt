keel_library(tensor USES base)
