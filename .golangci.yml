version: "2"

run:
  build-tags: [apachekafka, interop, proof]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/viewfold/viewfold]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - godox
    - gosec
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    # Imports point down the list in docs/architecture.md.
    depguard:
      rules:
        commands-on-top:
          files: ["!**/cmd/**", "!**/cli/**", "!**/examples/**", "!**/bench/**", "!**/testdata/**", "!$test"]
          deny:
            - {pkg: github.com/viewfold/viewfold/cli, desc: only programs use the commands}
            - {pkg: github.com/viewfold/viewfold/examples, desc: the library stands without its examples}
        query:
          files: ["${config-path}/query/**", "!$test"]
          deny:
            - {pkg: github.com/viewfold/viewfold/views, desc: &catalog the API knows only the stored catalog}
            - {pkg: github.com/viewfold/viewfold/projector, desc: *catalog}
            - {pkg: github.com/viewfold/viewfold/schema, desc: *catalog}
            - {pkg: github.com/viewfold/viewfold/saga, desc: *catalog}
            - {pkg: github.com/viewfold/viewfold/outbox, desc: *catalog}
            - {pkg: github.com/viewfold/viewfold/internal/kafka, desc: *catalog}
        below-query:
          files: ["${config-path}/{saga,outbox}/**", "!$test"]
          deny:
            - &query {pkg: github.com/viewfold/viewfold/query, desc: &down imports point down}
        below-the-write-side:
          files: ["${config-path}/views/**", "!$test"]
          deny:
            - *query
            - &saga {pkg: github.com/viewfold/viewfold/saga, desc: *down}
            - &outbox {pkg: github.com/viewfold/viewfold/outbox, desc: *down}
        below-views:
          files: ["${config-path}/projector/**", "!$test"]
          deny: [*query, *saga, *outbox, &views {pkg: github.com/viewfold/viewfold/views, desc: *down}]
        below-the-projector:
          files: ["${config-path}/{schema,migrations,internal}/**", "!$test"]
          deny: [*query, *saga, *outbox, *views, {pkg: github.com/viewfold/viewfold/projector, desc: *down}]
        schema:
          files: ["${config-path}/{schema,internal/avro,internal/registry}/**", "!$test"]
          deny:
            - {pkg: github.com/viewfold/viewfold/internal/kafka, desc: schemas know no Kafka}
        one-kafka-client:
          files: ["!${config-path}/internal/{kafka,testenv}/**", "!**/bench/**", "!$test"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: its Reader and Writer lose or invent records; use internal/kafka}
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: it is the tests' independent client}
    gosec:
      excludes:
        - G101 # it takes any name with "password" or "token" in it for a secret
        - G104 # errcheck has this
        - G115 # binary protocols convert between integer sizes on every line
        - G204 # programs and files are named by whoever runs the command
        - G304
        - G404 # what is random here is seeded on purpose
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error, float-compare, encoded-compare]

  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      - {path: _test\.go, linters: [gosec, bodyclose]}
      # Its taint analysis finds different things in the same code from run to run.
      - {linters: [gosec], text: '^G70\d:'}
      # Only what users can import needs a comment on every name.
      - {path: (^|/)internal/, linters: [revive], text: "^exported:"}
