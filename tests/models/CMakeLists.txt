keel_test(models keel_models twin_backend)
