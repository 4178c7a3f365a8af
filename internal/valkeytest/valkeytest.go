// Package valkeytest runs a real valkey-server for a test.
package valkeytest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

// variable names the program. .ci/run sets it, and a test then fails rather than skips.
const variable = "TRANSDUCER_VALKEY"

// Server is a process that ends with its test.
type Server struct {
	URL string

	t       testing.TB
	program string
	config  string
	process *exec.Cmd
}

// Start starts a server on a loopback port, with the settings that lose no event and then the lines of configuration given.
func Start(t testing.TB, settings ...string) *Server {
	program, err := exec.LookPath(cmp.Or(os.Getenv(variable), "valkey-server"))
	if err != nil && os.Getenv(variable) == "" {
		t.Skip("needs valkey-server on the PATH, or in " + variable)
	}
	testkit.Check(t, err)
	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	testkit.Check(t, free.Close())
	s := &Server{URL: "valkey://" + free.Addr().String(), t: t, program: program}
	s.config = fmt.Sprintf("bind 127.0.0.1\nport %d\ndir %q\nsave \"\"\nappendonly yes\nappendfsync always\n%s\n",
		free.Addr().(*net.TCPAddr).Port, t.TempDir(), strings.Join(settings, "\n"))
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		testkit.Check(s.t, s.process.Process.Kill())
		_ = s.process.Wait() // it reports the signal
		s.process = nil
	}
}

// Restart starts the server on the same port and files, and waits until it has read them.
func (s *Server) Restart() {
	s.Kill()
	process := exec.Command(s.program, "-")
	process.Stdin = strings.NewReader(s.config)
	log := testkit.Must(process.StdoutPipe())(s.t)
	testkit.Check(s.t, process.Start())
	s.process = process
	said := ""
	for lines := bufio.NewScanner(log); !strings.Contains(said, "Ready to accept connections"); said += lines.Text() + "\n" {
		if !lines.Scan() {
			s.t.Fatalf("valkey-server did not start:\n%s", said)
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
}
