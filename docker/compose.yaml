# The Prefect server on PostgreSQL, a worker and an S3 store. docs/operations/docker.md says how to start them.
name: benchseal

x-benchseal: &benchseal
  build: { context: .., dockerfile: docker/Dockerfile }
  security_opt: ["no-new-privileges:true"]

x-client: &client
  DO_NOT_TRACK: "1"
  PREFECT_API_URL: http://server:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set PREFECT_PASSWORD in docker/.env}
  # About eight minutes, so that a flow run can still report its end after the server's restart.
  PREFECT_CLIENT_MAX_RETRIES: "8"
  BENCHSEAL_STORE: s3://benchseal/runs
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: benchseal
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set S3_PASSWORD in docker/.env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-worker: &worker
  restart: unless-stopped
  stop_grace_period: 1m
  environment:
    <<: *client
    # In the shared volume, so that the two workers never measure at once.
    BENCHSEAL_LOCK_DIR: /home/benchseal/.cache/locks
  volumes:
    - ${CAMPAIGNS:-../examples}:/campaigns
    - worker:/home/benchseal/.cache
  depends_on:
    deploy: { condition: service_completed_successfully }
    bucket: { condition: service_completed_successfully }

x-probe: &probe { interval: 10s, timeout: 5s, retries: 30 }

services:
  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, prefect]

  s3:
    build: { context: .., dockerfile: docker/Dockerfile.minio }
    restart: unless-stopped
    command: [minio, server, /data, --address, "0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER: benchseal
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?set S3_PASSWORD in docker/.env}
      MINIO_BROWSER: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [s3:/data]
    healthcheck:
      <<: *probe
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]

  server:
    <<: *benchseal
    restart: unless-stopped
    # The server of `benchseal serve`: Prefect's, with the Host and Origin checks and the report pages.
    command: [python, -P, -m, benchseal.deployments.app, 0.0.0.0, "4200"]
    environment:
      <<: *client
      PREFECT_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set PREFECT_PASSWORD in docker/.env}
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      # The other containers call it `server`.
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://server:4200
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/benchseal/.prefect/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: [server:/home/benchseal/.prefect]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  bucket:
    <<: *benchseal
    environment: *client
    command:
      - python
      - -c
      - |
        import boto3, contextlib
        s3 = boto3.client("s3")
        with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket="benchseal")
    depends_on:
      s3: { condition: service_healthy }

  deploy:
    <<: *benchseal
    environment: *client
    command: [benchseal, deploy, benchseal, --phase-pool, gpu]
    depends_on:
      server: { condition: service_healthy }

  worker:
    <<: [*benchseal, *worker]
    command: [prefect, worker, start, --pool, benchseal]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: { context: .., dockerfile: docker/Dockerfile.cuda }
    command: [prefect, worker, start, --pool, gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes: { postgres: {}, s3: {}, server: {}, worker: {} }
