# The plugins are those of go.mod.
version: v2
inputs:
  - directory: proto
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/transducer/transducer/model/serve/transducerv1
  - local: [go, run, connectrpc.com/connect/cmd/protoc-gen-connect-go]
    out: .
    opt: [module=github.com/transducer/transducer/model/serve/transducerv1, package_suffix, simple]
