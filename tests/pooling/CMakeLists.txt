keel_test(pooling keel_engine keel_models test_backends)
