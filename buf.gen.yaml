# Run `make generate`, which puts these plugins in place. integration/tools/go.mod has their versions.
version: v2
plugins:
  - local: .tools/bin/protoc-gen-go
    out: .
    opt: module=github.com/reconq/reconq
  - local: .tools/bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/reconq/reconq
