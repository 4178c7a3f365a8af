package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// console is a command's streams: results go to out, everything else to err.
type console struct {
	in       io.Reader
	out, err io.Writer
	warned   sync.Map
	watch    func(achieved any) // if set, a benchmark that times the command
}

func (c *console) achieve(what any) {
	if c.watch != nil {
		c.watch(what)
	}
}

func (c *console) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(c.err, withFlagNames(fmt.Sprintf(format, args...))) // there is nowhere to report this failure
}

// warn says each thing once: training and evaluation find the same faults in a log.
func (c *console) warn(message string) {
	if _, said := c.warned.LoadOrStore(message, true); !said {
		c.notef("warning: %s", message)
	}
}

func (c *console) printJSON(value any) error { return jsonEncoder(c.out).Encode(value) }

func jsonEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// page collects text in which tabs separate columns.
type page struct{ text bytes.Buffer }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

func (c *console) print(p *page) error {
	columns := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	if _, err := p.text.WriteTo(columns); err != nil {
		return err
	}
	return columns.Flush()
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (c *console) logger() *slog.Logger { return slog.New(noteHandler{c}) }

// noteHandler prints the library's records, which are whole sentences.
type noteHandler struct{ console *console }

func (h noteHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}
func (h noteHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h noteHandler) WithGroup(string) slog.Handler      { return h }

func (h noteHandler) Handle(_ context.Context, record slog.Record) error {
	switch record.Level {
	case slog.LevelError:
		h.console.notef("error: %s", record.Message)
	case slog.LevelWarn:
		h.console.warn(record.Message)
	default:
		h.console.notef("%s", record.Message)
	}
	return nil
}

func byteSize[N int | int64](bytes N) string { return humanize.IBytes(uint64(bytes)) }
