file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
keel_library(cli SOURCES ${sources} USES backends checkpoint models engine server bench
             PRIVATE CLI11::CLI11)
# Parsing runs once, and CLI11 is slow to optimize.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(keel main.cpp)
target_compile_definitions(keel PRIVATE KEEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(keel PRIVATE keel_cli)
