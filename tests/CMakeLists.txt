if(CMAKE_CROSSCOMPILING)
  # The installed libraries are the host's. Debian ships their sources too.
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  foreach(library gtest gmock gmock_main)
    target_compile_options(${library} PRIVATE -O0 -w)
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()

# Tests are compiled once and run once, so optimizing them hard costs more than it saves.
add_compile_options(-O1)

add_custom_target(unit_tests)

# The sources of one folder become the program tests/<name>_test.
function(keel_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(KEEL_THREAD_SANITIZE)
    keel_keep_threaded_tests(sources)
    if(NOT sources)
      return()
    endif()
  endif()
  add_executable(${name}_test ${sources})
  keel_watch_threads(${name}_test)
  keel_join_sources(${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock_main)
  add_dependencies(unit_tests ${name}_test)
  if(CMAKE_CROSSCOMPILING)
    return() # The folder says which emulated processors run it.
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 --gtest_filter=-*/gpu*)
  if(test_backends IN_LIST ARGN)
    # Apart, so that without a GPU they show as skipped and not as passed.
    add_test(NAME ${name}_gpu COMMAND ${name}_test --gtest_brief=1 --gtest_filter=*/gpu*)
    set_tests_properties(${name}_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
if(KEEL_KERNELS_ONLY)
  list(FILTER folders INCLUDE REGEX "/(backends|support)/CMakeLists.txt$")
elseif(KEEL_THREAD_SANITIZE)
  list(FILTER folders INCLUDE REGEX
       "/(base|engine|pipeline|pooling|server|emulator|support)/CMakeLists.txt$")
endif()
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
