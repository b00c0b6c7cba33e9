keel_test(bench keel_bench)
