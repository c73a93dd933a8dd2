# Run `make generate`, which installs these plugins.
version: v2
plugins:
  - local: .tools/bin/protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: .tools/bin/protoc-gen-go-grpc
    out: proto
    opt: paths=source_relative
