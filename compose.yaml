# Servers for the tests: no passwords, loopback ports. scripts/compose.env has their addresses.
name: lockstep

x-health: &health
  interval: 2s
  timeout: 10s
  retries: 120

x-sql-flags: &sql-flags
  - --character-set-server=utf8mb4
  - --server-id=1
  - --log-bin=binlog
  - --binlog-format=ROW
  - --binlog-row-image=FULL
  - --binlog-row-metadata=FULL
  - --local-infile=ON
  - --max-connections=1000
  - --max-allowed-packet=64M
  - --innodb-buffer-pool-size=512M
  - --performance-schema=ON

services:
  mysql:
    image: mysql:${LOCKSTEP_MYSQL_VERSION:-8.4}
    command: *sql-flags
    environment:
      MYSQL_ALLOW_EMPTY_PASSWORD: "1"
    ports: ["127.0.0.1:24340:3306"]
    healthcheck:
      <<: *health
      # Over TCP, because the image first runs a temporary server on a socket.
      test: [CMD, mysql, --protocol=tcp, --host=127.0.0.1, --execute=DO 1]

  mariadb:
    image: mariadb:10.11
    command: *sql-flags
    environment:
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: "1"
    ports: ["127.0.0.1:24341:3306"]
    healthcheck:
      <<: *health
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]

  elasticsearch:
    image: elasticsearch:8.19.7
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      cluster.routing.allocation.disk.threshold_enabled: "false"
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    ports: ["127.0.0.1:24342:9200"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=1s"]

  mongo:
    image: mongo:8.0
    command: [--setParameter=enableTestCommands=1]
    ports: ["127.0.0.1:24343:27017"]
    healthcheck:
      <<: *health
      test: [CMD, mongosh, --quiet, --eval, "db.hello()"]

  mongo-replica:
    image: mongo:8.0
    command: [--setParameter=enableTestCommands=1, --replSet=rs0, --bind_ip_all]
    ports: ["127.0.0.1:24344:27017"]
    healthcheck:
      <<: *health
      test: [CMD, mongosh, --quiet, --eval, "if (!db.hello().isWritablePrimary) { rs.initiate(); quit(1) }"]

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    ports: ["127.0.0.1:24345:6379"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, ping]

  nats:
    image: nats:2-alpine
    command: [--jetstream, --http_port, "8222"]
    ports: ["127.0.0.1:24346:4222"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  tarantool:
    image: tarantool/tarantool:3
    # The image's TT_ variables would make Tarantool look for a cluster configuration.
    entrypoint: [sh, -c, 'exec env -i PATH="$$PATH" LISTEN=0.0.0.0:3301 tarantool /tarantool.lua']
    working_dir: /tmp
    volumes: ["./scripts/tarantool.lua:/tarantool.lua:ro"]
    ports: ["127.0.0.1:24347:3301"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/3301"]
