if(KEEL_THREAD_SANITIZE)
  if(KEEL_SANITIZE)
    message(FATAL_ERROR "The sanitizers do not mix: choose KEEL_SANITIZE or KEEL_THREAD_SANITIZE")
  endif()
  add_link_options(-fsanitize=thread)
endif()

# In a build for ThreadSanitizer, lets it see what these targets read and write. Tests of threads
# compute little, so optimizing costs more than it saves.
function(keel_watch_threads)
  if(KEEL_THREAD_SANITIZE)
    foreach(target ${ARGN})
      # g++ warns that it cannot follow Asio's fences, which could only cause a false report.
      target_compile_options(${target} PRIVATE -fsanitize=thread -O0 -g1
                                               $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
    endforeach()
  endif()
endfunction()

# Drops from a list of sources the tests that name neither a thread nor a class that starts one.
# Empties the list if that leaves no test.
function(keel_keep_threaded_tests list)
  set(threaded "<(thread|future)>|Engine[ >({]|ThreadPool|TaskQueue|Dispatcher|http::Server")
  set(kept ${${list}})
  set(tests ${kept})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  foreach(test ${tests})
    file(STRINGS ${test} mentions REGEX ${threaded})
    if(NOT mentions)
      list(REMOVE_ITEM kept ${test})
    endif()
  endforeach()
  if(NOT kept MATCHES "_test\\.cpp")
    set(kept "")
  endif()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()
