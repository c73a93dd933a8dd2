version: v2
modules:
  - path: proto
  # KEDA chose these names.
  - path: server/internal/keda
    lint:
      use:
        - BASIC
        - COMMENTS
  # Brokers' reports are not an API, and have no versions.
  - path: broker/internal/serving
    lint:
      use:
        - BASIC
        - COMMENTS
  # Nor is the stored history.
  - path: broker/internal/history
    lint:
      use:
        - BASIC
        - COMMENTS
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
