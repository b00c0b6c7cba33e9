file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
keel_library(cli SOURCES ${sources} USES backends checkpoint models engine server bench verify
             PRIVATE CLI11::CLI11)
# Parsing runs once, and CLI11 and toml++ are slow to optimize.
set_source_files_properties(command_line.cpp recipe.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Only the headers of toml++, so that the program needs no library of it.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(keel_cli SYSTEM PRIVATE ${TOML_INCLUDE_DIR})

# The named recipes are built in.
file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
set(entries)
foreach(recipe ${recipes})
  cmake_path(GET recipe STEM LAST_ONLY name)
  file(READ ${recipe} text)
  string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/named_recipes.inc CONTENT "@entries@" @ONLY)
target_include_directories(keel_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(keel main.cpp)
target_compile_definitions(keel PRIVATE KEEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(keel PRIVATE keel_cli)
