keel_test(engine keel_engine twin_backend)
