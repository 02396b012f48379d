version: "2"
sql:
  - engine: postgresql
    schema: sql/migrations
    queries: sql/queries
    gen:
      go:
        package: queries
        out: modules/apiserver/internal/store/internal/queries
        sql_package: pgx/v5
        omit_unused_structs: true
        emit_pointers_for_null_types: true
        overrides:
          - {db_type: uuid, go_type: {type: "[16]byte"}}
          - {db_type: uuid, nullable: true, go_type: {type: "[16]byte"}}
          - {db_type: timestamptz, go_type: time.Time}
