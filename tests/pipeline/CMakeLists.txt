keel_test(pipeline keel_pipeline)
