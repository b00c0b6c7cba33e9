if(TARGET emulator)
  keel_test(windows emulator)
endif()
