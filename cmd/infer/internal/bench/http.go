package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

// maxCallers bounds the numbers of a poster's callers.
const maxCallers = 1024

// poster keeps its connections to a server. One caller posts one body at a time.
type poster interface {
	post(ctx context.Context, caller int, path string, body []byte) (*http.Response, error)
	io.Closer
}

// goPoster is net/http's client, which takes about as much of the host as the server does.
type goPoster struct {
	http.Client
	url string
}

func goClient(address string) poster {
	return &goPoster{http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxCallers, WriteBufferSize: 16 << 10}}, "http://" + address}
}

func (p *goPoster) post(ctx context.Context, _ int, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return p.Do(request)
}

func (p *goPoster) Close() error {
	p.CloseIdleConnections()
	return nil
}

// socketPoster gives each caller a connection to write to, as load generators do.
type socketPoster struct {
	address string
	sockets [maxCallers]*socket
}

type socket struct {
	net.Conn
	replies *bufio.Reader
	request []byte
}

func socketClient(address string) poster { return &socketPoster{address: address} }

func (p *socketPoster) post(ctx context.Context, caller int, path string, body []byte) (*http.Response, error) {
	if p.sockets[caller] == nil {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
		if err != nil {
			return nil, err
		}
		p.sockets[caller] = &socket{Conn: connection, replies: bufio.NewReader(connection)}
	}
	s := p.sockets[caller]
	s.request = append(fmt.Appendf(s.request[:0], "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", path, p.address, len(body)), body...)
	if _, err := s.Write(s.request); err != nil {
		return nil, err
	}
	return http.ReadResponse(s.replies, nil)
}

func (p *socketPoster) Close() (err error) {
	for _, s := range p.sockets {
		if s != nil {
			err = errors.Join(err, s.Close())
		}
	}
	return err
}

// postInto leaves the reply in a buffer, and fails unless its status is 200.
func postInto(ctx context.Context, p poster, caller int, path string, body []byte, reply *bytes.Buffer) error {
	response, err := p.post(ctx, caller, path, body)
	if err != nil {
		return err
	}
	reply.Reset()
	if _, err = reply.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(reply.Bytes()))
	}
	return errors.Join(err, response.Body.Close(), ctx.Err())
}

// httpClient calls a server in this process. It encodes before the clock
// starts and decodes after it stops, to leave the server as much of the host as it can.
type httpClient struct {
	poster
	address  string
	requests [][]byte
	replies  []bytes.Buffer
	stop     func() error
}

func callServer(connect func(address string) poster) func(context.Context, *model.Model, []model.Request) (client, error) {
	return func(ctx context.Context, m *model.Model, requests []model.Request) (client, error) {
		return startServer(ctx, m, serve.Options{}, connect, requests)
	}
}

func startServer(ctx context.Context, m *model.Model, options serve.Options, connect func(address string) poster, requests []model.Request) (*httpClient, error) {
	c := &httpClient{replies: make([]bytes.Buffer, len(requests))}
	for _, request := range requests {
		body, err := request.MarshalJSON()
		if err != nil {
			return nil, err
		}
		c.requests = append(c.requests, body)
	}
	server, err := serve.New(m, options)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	c.address = listener.Addr().String()
	c.poster = connect(c.address)
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx, listener) }()
	c.stop = func() error {
		cancel()
		return errors.Join(<-ended, server.Close())
	}
	return c, nil
}

func (c *httpClient) ask(ctx context.Context, caller, user int) error {
	return postInto(ctx, c.poster, caller, "/v1/recommend", c.requests[user], &c.replies[user])
}

func (c *httpClient) finish(context.Context, *result) ([]model.Reply, error) {
	err := errors.Join(c.Close(), c.stop())
	replies := make([]model.Reply, len(c.replies))
	for user := 0; user < len(replies) && err == nil; user++ {
		err = json.Unmarshal(c.replies[user].Bytes(), &replies[user])
	}
	return replies, err
}
