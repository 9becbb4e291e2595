# The servers of a run, with the settings of the local ones. See docs/servers.md.
name: indoubt

x-postgres: &postgres
  image: postgres:18
  command:
    - postgres
    - --fsync=on
    - --synchronous_commit=on
    - --full_page_writes=on
    - --max_prepared_transactions=1024
    - --max_connections=600
    - --wal_level=logical
    - --max_replication_slots=32
    - --max_wal_senders=32
  environment:
    POSTGRES_USER: indoubt
    POSTGRES_PASSWORD: ${INDOUBT_PASSWORD:?choose a password for the servers}
    POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
  stop_grace_period: 30s
  healthcheck:
    # Over TCP, which the image's temporary first-run server does not listen on.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=indoubt, --dbname=postgres]
    interval: 2s
    timeout: 5s
    retries: 60

services:
  postgres:
    <<: *postgres
    ports: ["127.0.0.1:14432:5432"]

  log:
    <<: *postgres
    ports: ["127.0.0.1:14433:5432"]

  mysql:
    image: mysql:9
    command:
      - mysqld
      - --log_bin=binlog
      - --sync_binlog=1
      - --innodb_flush_log_at_trx_commit=1
      - --binlog_row_metadata=FULL
      - --xa_detach_on_prepare=ON
      - --max_connections=600
      - --performance_schema=ON
      - --mysqlx=OFF
    environment:
      MYSQL_ROOT_PASSWORD: ${INDOUBT_PASSWORD:?choose a password for the servers}
    ports: ["127.0.0.1:14306:3306"]
    stop_grace_period: 30s
    healthcheck:
      # mysqladmin ping succeeds once the server answers, even with "access denied".
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 2s
      timeout: 5s
      retries: 60

  broker:
    image: eclipse-mosquitto:2.0
    command: [sh, /indoubt/mosquitto.sh]
    environment:
      MQTT_PASSWORD: ${INDOUBT_PASSWORD:?choose a password for the servers}
    volumes: ["./docker:/indoubt:ro"]
    ports: ["127.0.0.1:14883:1883"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "1883"]
      interval: 2s
      timeout: 5s
      retries: 60

  redis:
    image: redis:8
    command: [sh, /indoubt/redis.sh]
    environment:
      REDIS_PASSWORD: ${INDOUBT_PASSWORD:?choose a password for the servers}
    volumes: ["./docker:/indoubt:ro"]
    ports: ["127.0.0.1:14379:6379"]
    healthcheck:
      # With no password, a server that is up answers NOAUTH.
      test: [CMD-SHELL, redis-cli ping | grep -q NOAUTH]
      interval: 2s
      timeout: 5s
      retries: 60
