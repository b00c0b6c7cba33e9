keel_test(kernels test_backends)
