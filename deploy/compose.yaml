# PostgreSQL, and three workers that run the samples. From this folder:
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) TASKHUB_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build --detach
#   docker compose run --rm dashboard demo
#
# The dashboard is then at http://localhost:8080. The database keeps the password of its first start.
name: taskhub

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    TASKHUB_STORE: postgres://taskhub@postgres:5432/taskhub?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    TASKHUB_TOKEN: ${TASKHUB_TOKEN:?choose a token for the dashboard}
  depends_on:
    postgres: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 60s # the drain, and then time to hand back what is left
  read_only: true

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: taskhub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck: # over TCP, since a server that is still setting up answers on its socket
      test: [CMD, pg_isready, --host=127.0.0.1, --username=taskhub]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # This worker also serves the dashboard and the HTTP API.
  dashboard:
    <<: *worker
    command: [worker, --samples, --drain=40s, --grpc=off, "--http=:8080"]
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *worker
    command: [worker, --samples, --drain=40s, --grpc=off, --http=off]
    deploy: {replicas: 2}

volumes:
  database:
