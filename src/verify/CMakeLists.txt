keel_library(verify USES bench ops)
