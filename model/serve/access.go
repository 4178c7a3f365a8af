package serve

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// A guard refuses those who may not use a route.
type guard func(*http.Request) error

// asUser guards the routes that only ask.
func (s *Server) asUser(r *http.Request) error {
	if s.token == nil || s.token.matches(r) || s.adminToken.matches(r) {
		return nil
	}
	return refusef(http.StatusUnauthorized, "", "send the header Authorization: Bearer TOKEN, with the server's token")
}

// asAdmin guards those that write, export or delete events.
func (s *Server) asAdmin(r *http.Request) error {
	switch {
	case s.adminToken.matches(r):
	case s.adminToken != nil && s.token.matches(r):
		return refusef(http.StatusForbidden, "", "this token only asks: events are posted, exported and deleted with the admin token")
	case s.adminToken != nil:
		return refusef(http.StatusUnauthorized, "", "send the header Authorization: Bearer TOKEN, with the server's admin token")
	case s.token != nil || s.options.AllowAnonymous || !isLocal(r):
		return refusef(http.StatusForbidden, "", "events are posted, exported and deleted with an admin token, and this server was started without one")
	}
	if s.options.Store == nil {
		return refusef(http.StatusNotFound, "", "this server was started without a store, so it keeps no events")
	}
	return nil
}

// isLocal reports whether a request is from a program on this machine, and not from a proxy or a web page that runs there.
func isLocal(r *http.Request) bool {
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "Via", "Origin"} {
		if r.Header.Get(header) != "" {
			return false
		}
	}
	// nginx adds no header unless it is told to, but it speaks HTTP/1.0.
	return r.ProtoAtLeast(1, 1) && isLoopback(r.RemoteAddr) && isLoopback(r.Host)
}

func isLoopback(host string) bool {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return address.IsLoopback() || host == "localhost"
}
