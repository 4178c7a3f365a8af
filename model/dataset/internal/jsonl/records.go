package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const (
	maxKeys   = 1 << 16
	notInList = -1
)

var null = fastjson.MustParse("null")

// flattener turns objects into columns: {"user":{"id":7},"history":[{"item":"a"}]}
// has the column user.id, and the list history.item.
type flattener struct {
	// leaf takes a value that is no object, and no list unless it is inside one. In a list, element is its index.
	leaf func(path []byte, value *fastjson.Value, element int) error
	// keepsEmpty makes a null of an empty list.
	keepsEmpty bool
	parser     fastjson.Parser
	path       []byte
}

func (j *flattener) flatten(line []byte) error {
	if line[0] == '[' || string(line) == "{" {
		return errors.New("a JSON log has one whole object on each line; jq -c '.[]' makes that of an array")
	}
	value, err := j.parser.ParseBytes(line)
	if err != nil || value.Type() != fastjson.TypeObject {
		return fmt.Errorf("%s is not one whole JSON object", scan.Excerpt(line))
	}
	return j.visit(value, 0, notInList)
}

// visit flattens what lies under the first pathLen bytes of the path.
func (j *flattener) visit(value *fastjson.Value, pathLen, element int) (err error) {
	switch kind := value.Type(); {
	case kind == fastjson.TypeObject:
		value.GetObject().Visit(func(key []byte, inner *fastjson.Value) {
			if j.path = j.path[:pathLen]; pathLen > 0 {
				j.path = append(j.path, '.')
			}
			if j.path = append(j.path, key...); err == nil && len(j.path) <= scan.MaxTextBytes {
				err = j.visit(inner, len(j.path), element)
			}
		})
		return err
	case kind == fastjson.TypeArray && element == notInList:
		if j.keepsEmpty && len(value.GetArray()) == 0 {
			return j.leaf(j.path[:pathLen], null, element)
		}
		for i, inner := range value.GetArray() {
			if err := j.visit(inner, pathLen, i); err != nil {
				return err
			}
		}
		return nil
	}
	return j.leaf(j.path[:pathLen], value, element)
}

// findColumns names the columns of a file's first lines, in the order they appear, and samples their values.
func findColumns(lines [][]byte) (names [][]byte, samples map[int][][]byte, err error) {
	columns, rows := map[string]int{}, 0
	samples = map[int][][]byte{}
	sampled := min(len(scan.Filled(lines)), scan.SampleLines)
	keys := flattener{leaf: func(path []byte, value *fastjson.Value, element int) error {
		column, known := columns[string(path)]
		if value.Type() == fastjson.TypeArray || !known && len(names) == maxKeys {
			return nil
		}
		if !known {
			column = len(names)
			columns[string(path)], names = column, append(names, bytes.Clone(path))
		}
		if rows < sampled && element <= 0 && column < schema.MaxSampledColumns {
			if samples[column] == nil {
				samples[column] = make([][]byte, sampled)
			}
			samples[column][rows] = appendValue(nil, value)
		}
		return nil
	}}
	for i, line := range lines {
		if line = scan.Trim(line); len(line) > 0 {
			if err := keys.flatten(line); err != nil {
				return nil, nil, fmt.Errorf("line %d: %w", i+1, err)
			}
			rows++
		}
	}
	return names, samples, nil
}

// appendValue spells a value as a table would. A number keeps its digits.
func appendValue(text []byte, value *fastjson.Value) []byte {
	switch value.Type() {
	case fastjson.TypeNull:
		return text
	case fastjson.TypeString:
		return append(text, scan.Trim(value.GetStringBytes())...)
	}
	if longer := value.MarshalTo(text); string(longer[len(text):]) != "NaN" { // Python's missing value
		return longer
	}
	return text
}

// record holds the wanted columns of one line.
type record struct {
	flattener flattener
	wanted    []string
	columns   []int // of each that is wanted
	fields    []schema.Field
	text      []byte
}

func newRecord(wanted []string, columns []int, width int) *record {
	j := &record{wanted: wanted, columns: columns, fields: make([]schema.Field, width)}
	j.flattener.leaf = j.store
	return j
}

func (j *record) parse(line []byte) error {
	j.text = j.text[:0]
	for _, column := range j.columns {
		j.fields[column] = schema.Field{Values: j.fields[column].Values[:0]}
	}
	return j.flattener.flatten(line)
}

func (j *record) store(path []byte, value *fastjson.Value, element int) error {
	i := slices.Index(j.wanted, string(path))
	if i < 0 {
		return nil
	}
	f, start := &j.fields[j.columns[i]], len(j.text)
	if value.Type() == fastjson.TypeArray {
		return fmt.Errorf("%s is a list inside a list", scan.Excerpt(path))
	}
	j.text = appendValue(j.text, value)
	if len(f.Values) > max(element, 0) {
		return fmt.Errorf("the key %s is there twice", scan.Excerpt(path))
	}
	for len(f.Values) < element { // earlier elements lacked the key
		f.Values = append(f.Values, nil)
	}
	f.Values, f.IsList = append(f.Values, j.text[start:]), element != notInList
	return nil
}
