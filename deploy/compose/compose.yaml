# Flink, MinIO and Lakeside on one machine, for trying things out. docs/operate/deployment.md has the commands.
name: lakeside

x-flink: &flink
  image: lakeside-flink:1.20
  build:
    context: ../..
    dockerfile: deploy/compose/flink.Dockerfile
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      rest.address: jobmanager
      taskmanager.numberOfTaskSlots: 4
    STORAGE_PASSWORD: &storage-password ${STORAGE_PASSWORD:?make one with openssl rand -hex 16}
    LAKESIDE_TOKEN: &token ${LAKESIDE_TOKEN:?make one with openssl rand -hex 32}

services:
  minio:
    image: minio/minio:RELEASE.2025-04-22T22-12-26Z
    entrypoint: [sh, -c, mkdir -p /data/lake && exec minio server /data]
    environment:
      MINIO_ROOT_USER: lakeside
      MINIO_ROOT_PASSWORD: *storage-password
    volumes: ["lake:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s

  lakeside:
    image: lakeside:0.1.0
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    command: [serve, --warehouse, "lake=s3://lake/warehouse", --listen, "0.0.0.0:50051"]
    environment:
      AWS_ENDPOINT: http://minio:9000
      AWS_ALLOW_HTTP: "true"
      AWS_ACCESS_KEY_ID: lakeside
      AWS_SECRET_ACCESS_KEY: *storage-password
      LAKESIDE__SERVER__TOKENS__FLINK__TOKEN: *token
      LAKESIDE__SERVER__TOKENS__FLINK__ACCESS: read-write
    ports: ["127.0.0.1:50051:50051"]
    stop_grace_period: 2m
    depends_on:
      minio: {condition: service_healthy}

  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      lakeside: {condition: service_healthy}

  taskmanager:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]

  # A SQL client with the catalog `lake` ready: docker compose run --rm sql
  sql:
    <<: *flink
    profiles: [client]
    command: [sh, -c, envsubst < /opt/flink/catalog.sql > /tmp/catalog.sql && exec bin/sql-client.sh -i /tmp/catalog.sql]
    depends_on: [taskmanager]

volumes:
  lake:
