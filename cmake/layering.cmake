# Declares the current folder as the library keel_<name>, from the sources in and below it.
# `src/` is on no include path: each library exports a link to its own folder alone, so a header
# of a folder that is not among its USES cannot be included.
function(keel_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE;SOURCES")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/layering/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  add_library(keel_${name} STATIC ${arg_SOURCES})
  keel_join_sources(keel_${name})
  target_include_directories(keel_${name} PUBLIC ${root})
  list(TRANSFORM arg_USES PREPEND keel_)
  target_link_libraries(keel_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()
