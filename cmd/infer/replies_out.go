package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// outputFlags say where replies go, and in which format.
type outputFlags struct {
	Output *string `enum:"jsonl,csv,parquet" placeholder:"jsonl|csv|parquet" help:"A JSON line for each request, or a row for each item. The default is what the name of --out ends in, or else jsonl."`
	Out    string  `placeholder:"FILE" help:"Write to this file, which appears whole or not at all. The default is standard output."`
}

var formatsByEnding = map[string]string{".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}

func (f outputFlags) format() (string, error) {
	ending := strings.ToLower(filepath.Ext(f.Out))
	named := formatsByEnding[ending]
	format := cmp.Or(*cmp.Or(f.Output, &named), "jsonl")
	switch {
	case named != "" && named != format:
		return "", usagef("--output is %s, and --out ends in %s", format, ending)
	case ending == ".gz" || ending == ".zst":
		return "", usagef("--out ends in %s, and is not compressed; --output parquet is", ending)
	}
	return format, nil
}

// writeReplies gives answer a writer. If answer fails, --out stays as it was.
func (f outputFlags) writeReplies(ctx context.Context, console *console, answer func(replyWriter) error) error {
	format, err := f.format()
	if err != nil {
		return err
	}
	fill := func(out io.Writer) error {
		output := newReplyWriter(format, out, console)
		err := answer(output)
		// Without its footer, no reader takes a part of a Parquet file for the whole.
		if err == nil || errors.As(err, &refusedError{}) {
			err = cmp.Or(output.close(), err)
		}
		return err
	}
	if f.Out == "" || f.Out == "-" {
		if format == "parquet" && isTerminal(console.out) {
			return usagef("--output parquet is a binary file: add --out FILE")
		}
		return fill(console.out)
	}
	out, err := openDestination(ctx, f.Out, "a file of recommendations", isRecommendations)
	if err != nil {
		return err
	}
	size, err := out.write(ctx, func(file *os.File) error { return fill(file) })
	if errors.As(err, &refusedError{}) {
		return fmt.Errorf("%w; so --out %s was not written", err, f.Out)
	} else if err != nil {
		return err
	}
	console.notef("wrote %s: %s", f.Out, byteSize(size))
	return nil
}

var replyStart = regexp.MustCompile(`^\{("user":"([^"\\]|\\.)*",)?"model":"\w+","(items|ranker)":`)

// isRecommendations knows what any of the formats writes.
func isRecommendations(file *io.SectionReader) bool {
	start, _ := io.ReadAll(io.LimitReader(asText(file), 64<<10)) // what cannot be read is not known
	if bytes.HasPrefix(start, []byte("PAR1")) {
		table, err := parquet.OpenFile(file, file.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		return err == nil && parquet.SameNodes(table.Schema(), parquet.SchemaOf(recommendation{}))
	}
	return bytes.HasPrefix(start, []byte(strings.TrimSpace(csvHeader))) || replyStart.Match(start)
}
