package main

import (
	"cmp"
	"io"
	"runtime"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/model"
)

// recommendation is a row of a Parquet file, with the columns of the CSV. For a large catalogue, dictionaries would
// take most of the writing's time and save little.
type recommendation struct {
	User  string   `parquet:"user"`
	Rank  int32    `parquet:"rank"`
	Item  string   `parquet:"item"`
	Label string   `parquet:"label,optional"`
	Score *float32 `parquet:"score"`
	Line  int64    `parquet:"line"`
}

// One core encodes and compresses fewer rows than a GPU makes, so several row groups are under way. These bound their memory.
const (
	rowGroupRows    = 1 << 17
	maxGroupsAtOnce = 4
)

type parquetReplies struct {
	file    *parquet.GenericWriter[recommendation]
	console *console

	waiting  []recommendation // for the next row group
	spare    []recommendation // empty, for the one after
	underWay []*rowGroup      // the oldest first
	begun    int
}

type rowGroup struct {
	*parquet.GenericConcurrentRowGroupWriter[recommendation]
	rows    []recommendation
	encoded chan error
}

func newParquetReplies(out io.Writer, console *console) *parquetReplies {
	return &parquetReplies{console: console, file: parquet.NewGenericWriter[recommendation](out, parquet.Compression(&parquet.Snappy),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))} // which every reader knows
}

func (w *parquetReplies) encode(replies []model.Reply) func() error {
	count := 0
	for _, reply := range replies {
		count += len(reply.Items)
	}
	rows := make([]recommendation, 0, count)
	for _, reply := range replies {
		for i, item := range reply.Items {
			row := recommendation{User: reply.User, Rank: int32(i + 1), Item: item.Item, Label: item.Label, Line: int64(reply.Line)}
			if reply.Fallback == "" {
				row.Score = &reply.Items[i].Score
			}
			rows = append(rows, row)
		}
	}
	return func() error {
		noteBesideRows(replies, w.console)
		return w.add(rows)
	}
}

// add cuts row groups by their rows alone, so that a file does not depend on the batches or the cores.
func (w *parquetReplies) add(rows []recommendation) error {
	for len(rows) > 0 {
		size := rowGroupRows << (w.begun / (parquet.MaxRowGroups / 8)) // so that no file runs out of them
		count := min(len(rows), size-len(w.waiting))
		if w.waiting, rows = append(w.waiting, rows[:count]...), rows[count:]; len(w.waiting) < size {
			break
		}
		if err := w.commitAllBut(min(runtime.GOMAXPROCS(0), maxGroupsAtOnce) - 1); err != nil {
			return err
		}
		w.begin()
	}
	return nil
}

// begin has another core encode the waiting rows, in memory.
func (w *parquetReplies) begin() {
	group := &rowGroup{w.file.BeginGenericRowGroup(), w.waiting, make(chan error, 1)}
	w.underWay, w.waiting, w.spare, w.begun = append(w.underWay, group), w.spare, nil, w.begun+1
	go func() {
		_, err := group.Write(group.rows)
		group.encoded <- cmp.Or(err, group.Flush())
	}()
}

func (w *parquetReplies) commitAllBut(newest int) error {
	for len(w.underWay) > newest {
		group := w.underWay[0]
		w.underWay = slices.Delete(w.underWay, 0, 1)
		if err := <-group.encoded; err != nil {
			return err
		}
		if _, err := group.Commit(); err != nil {
			return err
		}
		w.spare = group.rows[:0]
	}
	return nil
}

func (w *parquetReplies) close() error {
	if len(w.waiting) > 0 {
		w.begin()
	}
	if err := w.commitAllBut(0); err != nil {
		return err
	}
	return w.file.Close()
}
