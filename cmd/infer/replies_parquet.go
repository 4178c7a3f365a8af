package main

import (
	"io"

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

// rowGroupRows bounds the writer's memory.
const rowGroupRows = 1 << 20

type parquetReplies struct {
	rows    *parquet.GenericWriter[recommendation]
	console *console
}

func newParquetReplies(out io.Writer, console *console) parquetReplies {
	return parquetReplies{parquet.NewGenericWriter[recommendation](out,
		parquet.MaxRowsPerRowGroup(rowGroupRows), parquet.Compression(&parquet.Snappy),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain)), console} // which every reader knows
}

func (w parquetReplies) encode(replies []model.Reply) func() error {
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
		_, err := w.rows.Write(rows)
		return err
	}
}

func (w parquetReplies) close() error { return w.rows.Close() }
