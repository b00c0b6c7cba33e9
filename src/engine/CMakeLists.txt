keel_library(engine USES state PRIVATE ${XXHASH_LIBRARY})
