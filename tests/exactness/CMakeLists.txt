keel_test(exactness keel_engine keel_models test_backends)

if(KEEL_SANITIZE)
  target_compile_definitions(exactness_test PRIVATE KEEL_SANITIZE)
endif()
