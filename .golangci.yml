# Import boundaries are in depguard.yaml.
version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]

linters:
  default: standard
  # Linters that find faults or dead code. Those that only enforce a taste in layout stay off.
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - dupword
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - exptostd
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - gomoddirectives
    - gosec
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    errcheck:
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close # nothing is left to do about a failure
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors
        - G115 # flags every integer conversion, whatever bounds precede it
        - G204 # starting PostgreSQL and kubectl by path is the job
        - G302 # takes the mode of a private folder for a loose file mode
        - G304 # so is reading the files that an operator names
        - G702 # G204 again, by taint analysis
        - G703 # G304 again, by taint analysis
    nolintlint:
      require-explanation: true
      require-specific: true
    sloglint:
      no-mixed-args: true
      static-msg: true # the variable parts go in fields
    testifylint:
      disable: [require-error] # a test may go on after a failed check, and must in a goroutine
    thelper:
      tb: {name: false} # a testing.TB may be called t

  exclusions:
    generated: lax
    presets:
      - std-error-handling # Close, Flush, Remove and printing
    rules:
      - path: _test\.go
        linters: [gosec] # tests seed their randomness and make files with loose modes on purpose
      - path: _test\.go
        linters: [unparam] # a helper reads better with its subject spelled out at each call
      - path: ^test/bench/
        linters: [gosec]
        text: "^G704" # the benchmark's job is to call the server that its user names
      - path: internal/(store/errors|watch/watcher)\.go
        linters: [errname] # these name outcomes, as in errors.Is(err, store.Exists)
      - path: /internal/|^platform/api/
        linters: [revive]
        text: "^exported: " # a name that explains itself needs no comment, short of a public API
