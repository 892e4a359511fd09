version: "2"

run:
  build-tags: [gms_pure_go] # the demo's embedded engine, without cgo
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - importas
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback # deferred, and a no-op after Commit
    errorlint:
      errorf: false # %v keeps an error such as ErrBadConn out of a chain on purpose
    importas:
      no-unaliased: true
      alias:
        - {pkg: database/sql/driver, alias: sqldriver}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [bodyclose, rowserrcheck]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
