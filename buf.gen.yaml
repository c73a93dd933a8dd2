# Run `make generate`, which installs these plugins.
version: v2
plugins:
  - local: .tools/bin/protoc-gen-go
    out: .
    opt: module=github.com/reconq/reconq
  - local: .tools/bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/reconq/reconq
