package serve

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/transducer/transducer/model/serve/transducerv1"
)

// framed says, for each type of body that is taken, whether its message has a prefix of flags and length.
var framed = map[string]bool{
	"application/grpc": true, "application/grpc+proto": true, "application/grpc-web": true, "application/grpc-web+proto": true,
	"application/connect+proto": true, "application/proto": false,
}

var grpcCodes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusUnauthorized: connect.CodeUnauthenticated,
	http.StatusForbidden: connect.CodePermissionDenied, http.StatusNotFound: connect.CodeUnimplemented,
	http.StatusRequestTimeout: connect.CodeDeadlineExceeded, http.StatusGatewayTimeout: connect.CodeDeadlineExceeded,
	http.StatusRequestEntityTooLarge: connect.CodeResourceExhausted, statusClientGone: connect.CodeCanceled,
	http.StatusTooManyRequests: connect.CodeUnavailable, http.StatusServiceUnavailable: connect.CodeUnavailable, // which clients retry
	http.StatusInternalServerError: connect.CodeInternal,
}

type exchangeKey struct{}

func (s *Server) addGRPC() {
	uncompressed := connect.WithCompression("gzip", nil, nil) // the limits are on bytes as they arrive
	prefix, calls := pb.NewRecommenderHandler(grpcService{}, uncompressed)
	guards := map[protoreflect.Name]guard{"AddEvents": s.asAdmin, "ExportEvents": s.asAdmin, "DeleteUser": s.asAdmin}
	methods, errorWriter := pb.File_transducer_v1_recommender_proto.Services().Get(0).Methods(), connect.NewErrorWriter()
	for i := range methods.Len() {
		method, allowed := methods.Get(i), s.asUser
		if stricter := guards[method.Name()]; stricter != nil {
			allowed = stricter
		}
		route := prefix + string(method.Name())
		s.routes.Handle("POST "+route, s.exchanging(route, func(x *exchange) {
			body, err := x.admitMessage(allowed, method.Input())
			if err != nil {
				_ = errorWriter.Write(x.w, x.r, x.refuseCall(err)) // the client has gone
				return
			}
			// Until a call is reached, all that can happen is that connect refuses the message.
			x.refused = refusef(http.StatusBadRequest, "", "the message cannot be decoded")
			r := x.r.WithContext(context.WithValue(x.r.Context(), exchangeKey{}, x))
			r.Body = io.NopCloser(bytes.NewReader(body))
			calls.ServeHTTP(x.w, r)
		}))
	}
	const healthBytes = 1 << 10
	prefix, health := grpchealth.NewHandler(healthService{s}, uncompressed, connect.WithReadMaxBytes(healthBytes))
	s.routes.Handle(prefix, http.MaxBytesHandler(health, 2*healthBytes))
}

// admitMessage receives a call's one message, and applies the limits before anything is decoded.
func (x *exchange) admitMessage(allowed guard, kind protoreflect.MessageDescriptor) (body []byte, err error) {
	if err := x.admit(allowed); err != nil {
		return nil, err
	}
	contentType, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	hasPrefix, taken := framed[contentType]
	if !taken {
		return nil, invalidf("this route takes protocol buffers, and not %.40q: the routes under /v1 take JSON", contentType)
	}
	if body, err = x.receive(); err != nil {
		return nil, err
	}
	message := body
	if hasPrefix {
		const prefix = 5
		if len(body) < prefix || body[0] != 0 || int64(binary.BigEndian.Uint32(body[1:])) != int64(len(body)-prefix) {
			return nil, invalidf("the body must be one whole message, uncompressed")
		}
		message = body[prefix:]
	}
	if err := x.ticket.reserve(len(body) * bodyCopies); err != nil {
		return nil, err
	}
	return body, x.admitLists(message, kind)
}

// admitLists counts the entries of a message's lists, since two bytes of one can take hundreds once decoded.
func (x *exchange) admitLists(message []byte, kind protoreflect.MessageDescriptor) error {
	fields := kind.Fields()
	lengths := make([]int, fields.Len())
	err := eachField(message, fields, func(field protoreflect.FieldDescriptor, _ []byte) error {
		lengths[field.Index()]++
		return nil
	})
	for i := 0; i < len(lengths) && err == nil; i++ {
		if field := fields.Get(i); lengths[i] > 0 && field.Cardinality() == protoreflect.Repeated {
			err = x.admitList(string(field.Name()), lengths[i])
		}
	}
	if err != nil {
		return err
	}
	clear(lengths)
	return eachField(message, fields, func(field protoreflect.FieldDescriptor, value []byte) error {
		if field.Message() == nil || !hasLists(field.Message()) {
			return nil
		}
		lengths[field.Index()]++
		err := x.admitLists(value, field.Message()) // no message holds its own kind, so this goes only a few deep
		if err != nil && field.IsList() {
			return within(string(field.Name()), lengths[field.Index()]-1, err)
		}
		return err
	})
}

// hasLists looks only at a message's own fields, which is enough for those that lie within others.
func hasLists(kind protoreflect.MessageDescriptor) bool {
	for i := range kind.Fields().Len() {
		if kind.Fields().Get(i).Cardinality() == protoreflect.Repeated {
			return true
		}
	}
	return false
}

// eachField visits the texts and messages that a message has. Numbers take no memory of their own.
func eachField(message []byte, fields protoreflect.FieldDescriptors, visit func(protoreflect.FieldDescriptor, []byte) error) error {
	for len(message) > 0 {
		number, wireType, tagLength := protowire.ConsumeTag(message)
		length := -1
		if tagLength > 0 && wireType != protowire.StartGroupType { // groups nest without bound, and proto3 has none
			length = protowire.ConsumeFieldValue(number, wireType, message[tagLength:])
		}
		if length < 0 {
			return invalidf("the message is not a valid protocol buffer")
		}
		if field := fields.ByNumber(number); field != nil && wireType == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			if err := visit(field, value); err != nil {
				return err
			}
		}
		message = message[tagLength+length:]
	}
	return nil
}

func (x *exchange) refuseCall(err error) error {
	refused := x.refuse(err)
	x.startWriting(0)
	failure := connect.NewError(grpcCodes[refused.status], errors.New(refused.Error()))
	if detail, err := connect.NewErrorDetail(refused.message()); err == nil {
		failure.AddDetail(detail)
	}
	return failure
}

// healthService is /readyz as the standard health service. It needs no token.
type healthService struct{ *Server }

func (h healthService) Check(_ context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	switch {
	case request.Service != "" && request.Service != pb.RecommenderName:
		return nil, connect.NewError(connect.CodeNotFound, errors.New("there is no service "+strconv.Quote(request.Service)))
	case h.model.Err() != nil || h.draining.Load():
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}
