version: v2
modules:
  - path: proto
  # KEDA chose these names.
  - path: server/internal/keda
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
