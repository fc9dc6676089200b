# From the repository's root: docker build -f deploy/Dockerfile -t taskhub:local .
# For a worker of your own, copy this into its module, and name its main package in MAIN.
# If that module replaces taskhub with a folder outside itself, run go mod vendor first.
FROM golang:1.26 AS build
ARG MAIN=./cmd/taskhub
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/taskhub "$MAIN" && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/taskhub /taskhub
# A SQLite hub lies here, and needs a volume.
COPY --from=build --chown=65532:65532 /out/data /data
WORKDIR /data
USER 65532:65532
ENTRYPOINT ["/taskhub"]
