keel_test(kernels test_backends)

if(CMAKE_CROSSCOMPILING)
  set(KEEL_ARM_CASES small CACHE STRING "small, or medium, which takes QEMU minutes")

  function(test_on processor filter)
    add_test(NAME kernels_on_${processor}
             COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${processor} $<TARGET_FILE:kernels_test>
                     --gtest_brief=1 --gtest_filter=${filter} --cases=${KEEL_ARM_CASES})
    # A skip would mean that the processor is not what the filter takes it for.
    set_tests_properties(kernels_on_${processor} PROPERTIES FAIL_REGULAR_EXPRESSION SKIPPED)
  endfunction()
  test_on(neoverse-n1 ArmWithDotProducts.*:*/cpu)
  # This one traps if an instruction that it lacks has strayed from the NEON kernels.
  test_on(cortex-a53 ArmWithoutDotProducts.*:*/cpu)
endif()
