keel_test(server keel_server)
