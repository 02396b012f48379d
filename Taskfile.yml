version: "3"

run: once

tasks:
  help:
    aliases: [default]
    silent: true
    cmd: '"{{.TASK_EXE}}" --list'

  build:
    desc: Build bin/rise and bin/kubectl
    cmd: go build -o bin/ ./cmd/rise ./test/kubectl

  run:
    desc: Serve on a private PostgreSQL, with the data in .rise
    deps: [build]
    cmd: RISE_DATA_DIR="${RISE_DATA_DIR:-.rise}" bin/rise serve {{.CLI_ARGS}}

  test:
    desc: Run the tests, on real PostgreSQL and kubectl
    deps: [build, golangci-lint]
    # Some tests build and run programs, whose changes Go's result cache cannot see.
    cmd: PATH="$PWD/bin:$PATH" RISETEST_KUBECTL="$PWD/bin/kubectl" go test -count=1 -timeout=30m ./... {{.CLI_ARGS}}

  e2e:
    desc: Run Helm, the example operator and cert-manager against Rise
    deps: [build, helm]
    cmds:
      - go build -o bin/link-operator ./examples/operator
      - PATH="$PWD/bin:$PATH" RISETEST_KUBECTL="$PWD/bin/kubectl" go test -C test/thirdparty -count=1 ./... {{.CLI_ARGS}}

  lint:
    desc: Check the code, the tests and the module boundaries
    deps: [golangci-lint]
    cmds:
      - bin/golangci-lint run --config depguard.yaml {{.CLI_ARGS}}
      - bin/golangci-lint run {{.CLI_ARGS}}
      # A module of its own, which is never imported and so may have replace directives.
      - cd test/thirdparty && ../../bin/golangci-lint run --config ../../depguard.yaml
      - cd test/thirdparty && ../../bin/golangci-lint run --disable gomoddirectives

  fmt:
    desc: Format the code
    deps: [golangci-lint]
    cmd: bin/golangci-lint fmt {{.CLI_ARGS}}

  generate:
    desc: Generate Go from the queries in sql/
    deps: [sqlc]
    cmd: bin/sqlc generate

  check-generated:
    desc: Fail if generated code or a go.mod is stale
    deps: [sqlc]
    cmds:
      - bin/sqlc diff
      - go mod tidy -diff
      - go mod tidy -C tools -diff
      - go mod tidy -C test/thirdparty -diff

  bench:
    desc: Measure API servers side by side
    cmd: go run ./test/bench {{.CLI_ARGS}}

  conformance:
    desc: Compare Rise with a kube-apiserver on random requests (--peer KUBECONFIG)
    cmd: go run ./test/conformance {{.CLI_ARGS}}

  golangci-lint:
    internal: true
    cmd: go build -C tools -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

  helm:
    internal: true
    cmd: go build -C test/thirdparty -o ../../bin/ helm.sh/helm/v4/cmd/helm

  sqlc:
    internal: true
    cmd: go build -C tools -o ../bin/ github.com/sqlc-dev/sqlc/cmd/sqlc
