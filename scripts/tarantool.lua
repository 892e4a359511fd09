-- A Tarantool instance for tests: guest may do anything. It listens only once that is so.
box.cfg{feedback_enabled = false, memtx_memory = 512 * 1024 * 1024, memtx_max_tuple_size = 16 * 1024 * 1024}
box.schema.user.grant('guest', 'super', nil, nil, {if_not_exists = true})
box.cfg{listen = os.getenv('LISTEN')}
