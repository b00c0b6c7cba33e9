add_library(twin_backend STATIC twin_backend.cpp)
target_include_directories(twin_backend PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(twin_backend PUBLIC keel_ops)

add_library(test_backends STATIC backends.cpp)
target_link_libraries(test_backends PUBLIC twin_backend keel_cpu)
