keel_test(verify keel_verify keel_backends)
