add_subdirectory(cpu)
add_subdirectory(gpu)

keel_library(backends USES ops cpu SOURCES open.cpp)
if(TARGET keel_gpu)
  target_link_libraries(keel_backends PUBLIC keel_gpu)
  target_compile_definitions(keel_backends PRIVATE KEEL_GPU)
endif()
