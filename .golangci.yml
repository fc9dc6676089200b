version: "2"

run:
  build-tags: [soak]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # There is nowhere to report that a message to a person could not be written.
        - fmt.Fprintf
        - fmt.Fprintln
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Deferred clean-up of what was only read, or whose writes were each checked.
      - linters: [errcheck]
        source: '^\s*defer ([\w.]+\.Close\(\)|os\.RemoveAll\(\w+\))$'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
