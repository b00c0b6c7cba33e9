keel_library(text USES base checkpoint PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
