keel_test(exactness keel_engine keel_models test_backends)

# Under the sanitizers each full-width case takes about half a minute.
if(KEEL_SANITIZE)
  set_tests_properties(exactness PROPERTIES ENVIRONMENT "GTEST_FILTER=-FullWidth/Exactness.*")
endif()
