// Package transducerv1 is the gRPC service of package serve: its messages, and a client.
//
// The code is generated from proto/transducer/v1/recommender.proto, from which a client can be generated for any
// language. [NewRecommenderClient] uses connectrpc.com/connect, and the messages work with google.golang.org/grpc too.
package transducerv1

//go:generate buf generate
