# The module boundaries, stated once. test/boundaries proves that each rule bites.
version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: none
  enable: [depguard]
  exclusions:
    generated: disable
  settings:
    depguard:
      rules:
        # The store is under modules/apiserver/internal, where the compiler guards it too.
        schema:
          list-mode: lax
          files: [$all, "!${config-path}/modules/apiserver/**", "!${config-path}/sql/**"]
          deny:
            - {pkg: rise.dev/rise/sql, desc: &use-the-api only the apiserver touches its database; use the API}
            - {pkg: rise.dev/rise/modules/apiserver/, desc: use the apiserver's facade}

        database-drivers:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/modules/apiserver/**"
            - "!${config-path}/sql/**"
            - "!${config-path}/platform/localpg/**" # starts the private PostgreSQL
            - "!${config-path}/modules/controllers/{postgres,rds}*/**" # provision tenants' databases
            - "!${config-path}/test/**" # end-to-end tests inspect and disturb the database
          deny:
            - {pkg: database/sql, desc: *use-the-api}
            - {pkg: github.com/jackc/, desc: *use-the-api}
            - {pkg: github.com/lib/pq, desc: *use-the-api}
            - {pkg: github.com/pressly/goose, desc: *use-the-api}
            - {pkg: github.com/jmoiron/sqlx, desc: *use-the-api}
            - {pkg: gorm.io/, desc: *use-the-api}
            - {pkg: github.com/go-sql-driver/, desc: *use-the-api}
            - {pkg: github.com/mattn/go-sqlite3, desc: *use-the-api}
            - {pkg: modernc.org/sqlite, desc: *use-the-api}

        runtime-sdks:
          list-mode: lax
          files: ["${config-path}/modules/apiserver/**"]
          deny:
            - {pkg: github.com/docker/, desc: &no-runtime the apiserver holds no runtime credential; write a controller}
            - {pkg: github.com/moby/, desc: *no-runtime}
            - {pkg: github.com/containerd/, desc: *no-runtime}
            - {pkg: github.com/aws/, desc: *no-runtime}
            - {pkg: github.com/minio/, desc: *no-runtime}
            - {pkg: github.com/Azure/, desc: *no-runtime}
            - {pkg: cloud.google.com/, desc: *no-runtime}
            - {pkg: google.golang.org/api, desc: *no-runtime}

        # Covers platform/ and anything new: a module needs a rule below even to import its own packages.
        no-modules:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/cmd/rise/**" # the only code that knows every module
            - "!${config-path}/{risetest,test}/**"
            - "!${config-path}/modules/{apiserver,controllers,typedapi,cli,console}/**"
          deny: &modules
            - {pkg: rise.dev/rise/modules/, desc: modules meet only through the API; shared code goes in platform/}
        apiserver:
          list-mode: lax
          files: ["${config-path}/modules/apiserver/**"]
          allow: [rise.dev/rise/modules/apiserver$, rise.dev/rise/modules/apiserver/]
          deny: *modules
        controllers:
          list-mode: lax
          files: ["${config-path}/modules/controllers/**"]
          allow: [rise.dev/rise/modules/controllers$, rise.dev/rise/modules/controllers/]
          deny: *modules
        typedapi:
          list-mode: lax
          files: ["${config-path}/modules/typedapi/**"]
          allow: [rise.dev/rise/modules/typedapi$, rise.dev/rise/modules/typedapi/]
          deny: *modules
        cli:
          list-mode: lax
          files: ["${config-path}/modules/cli/**"]
          allow: [rise.dev/rise/modules/cli$, rise.dev/rise/modules/cli/]
          deny: *modules
        console:
          list-mode: lax
          files: ["${config-path}/modules/console/**"]
          allow: [rise.dev/rise/modules/console$, rise.dev/rise/modules/console/]
          deny: *modules
        test-harness:
          list-mode: lax
          files: ["${config-path}/{risetest,test}/**"]
          allow: [rise.dev/rise/modules/apiserver$]
          deny: *modules

        # risetest would otherwise carry the apiserver into another module.
        test-helpers:
          list-mode: lax
          files: [$all, "!$test", "!${config-path}/{risetest,test}/**"]
          deny:
            - {pkg: rise.dev/rise/risetest, desc: &tests-only only tests import test helpers}
            - {pkg: rise.dev/rise/test/, desc: *tests-only}
            - {pkg: rise.dev/rise/platform/localpg/pgtest, desc: *tests-only}
