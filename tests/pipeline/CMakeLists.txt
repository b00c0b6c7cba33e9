keel_test(pipeline keel_pipeline twin_backend)
