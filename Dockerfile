# An image with `projector` and `query-api`. It holds no PostgreSQL, so `projector dev` is not for it.
FROM golang:1.26 AS source
WORKDIR /src
ENV CGO_ENABLED=0
COPY go.mod go.sum ./
RUN go mod download
COPY . .

FROM source AS programs
RUN go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...

FROM source AS traffic-program
RUN go build -trimpath -ldflags='-s -w' -o /out/ ./examples/shop/traffic

FROM scratch AS base
COPY --from=source /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/bin
USER 65532:65532

# The shop's three services, for compose.yaml.
FROM base AS shop-traffic
COPY --from=traffic-program /out/ /bin/
CMD ["traffic"]

FROM base
COPY --from=programs /out/ /bin/
CMD ["projector", "--help"]
